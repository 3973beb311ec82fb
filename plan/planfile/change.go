package planfile

// Change is one difference between the cluster and what a phase would leave.
type Change struct {
	Phase string `json:"phase"`
	// Verb is create, update, delete, cordon, drain or probe.
	Verb string `json:"verb"`
	// Subject is Kind/namespace/name, Kind/name or NodeGroup/name.
	Subject string `json:"subject"`
	// Before and After are YAML, and may hold secrets. Either may be empty.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Note says what else follows, such as the pods that restart.
	Note string `json:"note,omitempty"`
}
