package installkit

// stack is a CloudFormation template.
type stack struct {
	Description string
	Resources   map[string]stackResource
}

type stackResource struct {
	Type       string
	DependsOn  string `json:",omitempty"`
	Properties any
}

type queue struct {
	QueueName              string
	MessageRetentionPeriod int
	SqsManagedSseEnabled   bool
}

type queuePolicy struct {
	Queues         []reference
	PolicyDocument policy
}

type reference struct{ Ref string }

type rule struct {
	EventPattern eventPattern
	Targets      []target
}

type eventPattern struct {
	Source     []string `json:"source"`
	DetailType []string `json:"detail-type"`
}

type target struct {
	ID  string `json:"Id"`
	Arn string
}

// queueStack routes the events that announce a node's end to the queue that the controller reads.
func (k kit) queueStack() stack {
	send := allow("EventsMaySend", "sqs", "SendMessage", nil, k.queueARN())
	send.Principal = map[string][]string{"Service": {"events.amazonaws.com"}}
	plainText := statement{
		Sid: "OnlyOverTLS", Effect: "Deny", Principal: map[string][]string{"AWS": {"*"}}, Action: []string{"sqs:*"},
		Resource: []string{k.queueARN()}, Condition: condition{}.and("Bool", "aws:SecureTransport", "false"),
	}
	route := func(source string, detailTypes ...string) stackResource {
		return stackResource{Type: "AWS::Events::Rule", DependsOn: "Queue", Properties: rule{
			EventPattern: eventPattern{[]string{source}, detailTypes}, Targets: []target{{"queue", k.queueARN()}},
		}}
	}
	return stack{
		Description: "Interruption notices for Karpenter",
		Resources: map[string]stackResource{
			// A spot notice is of no use after two minutes.
			"Queue":        {Type: "AWS::SQS::Queue", Properties: queue{QueueName: k.name, MessageRetentionPeriod: 300, SqsManagedSseEnabled: true}},
			"QueuePolicy":  {Type: "AWS::SQS::QueuePolicy", Properties: queuePolicy{[]reference{{"Queue"}}, newPolicy(send, plainText)}},
			"HealthEvents": route("aws.health", "AWS Health Event"),
			"InstanceEvents": route("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", "EC2 Instance Rebalance Recommendation",
				"EC2 Instance State-change Notification", "EC2 Spot Instance Interruption Warning"),
		},
	}
}
