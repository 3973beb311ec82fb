package migrate_test

import (
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
)

func TestMain(m *testing.M) { sandbox.Main(m) }
