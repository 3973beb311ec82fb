package report

import "github.com/karpentermigrate/karpenter-migrate/plan"

func forecastFacts(*plan.Plan) []fact { return nil }
