package dump

import (
	"bytes"
	"regexp"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/input"
)

var (
	jsonStart = regexp.MustCompile(`^\x{feff}?\s*(\{\s*("|\}|$)|\[\s*([\[\]{"]|$))`)
	keyStart  = regexp.MustCompile(`(?m)(?:^[ \t-]*|[{,] ?)"?(\w+)"?[ \t]*:`)
	codeFence = regexp.MustCompile("(?m)^(```|~~~)")
)

// wrongForms are outputs that were meant for us, but cannot be read without guessing.
var wrongForms = []struct {
	start      *regexp.Regexp
	cause, fix string
}{
	{regexp.MustCompile(`^\s*-{8,}\s*\n\|`), "this is the AWS CLI's --output table", "Save it again with --output json"},
	{regexp.MustCompile(`^\s*(CLUSTER|NODEGROUPS?|ACCESSENTRY|AUTOSCALINGGROUPS|LAUNCH[A-Z]+|SUBNETS|SECURITYGROUPS|INSTANCE[A-Z]+|IMAGES|LIFECYCLEHOOKS|SCHEDULED[A-Z]+)\t`),
		"this is the AWS CLI's --output text", "Save it again with --output json"},
	{regexp.MustCompile(`^\s*(NAMESPACE|NAME) {2,}[A-Z]{3}`), "this is a kubectl table", "Save it again with kubectl get -o json"},
	{regexp.MustCompile(`^\s*Name: {2,}\S+\s*\n(Namespace|Roles|Labels):`), "this is the output of kubectl describe", "Save it again with kubectl get -o json"},
	{regexp.MustCompile(`^\s*((aws: \[ERROR\]: )?An error occurred \(|Error from server|Unable to locate credentials|error: You must be logged in)`),
		"this is an error message, not the command's output", "Fix what it reports and save the file again"},
}

// sniff tells JSON from YAML by a file's start, and both from anything else.
func sniff(file string, start []byte, h Handler) (isJSON bool, err error) {
	if jsonStart.Match(start) {
		return true, nil
	}
	for _, form := range wrongForms {
		if form.start.Match(start) {
			return false, &input.Error{File: file, Line: 1, Cause: form.cause, Fix: form.fix}
		}
	}
	switch {
	case len(start) < sniffBytes && len(bytes.TrimSpace(start)) == 0:
		return false, &NotData{"it is empty"}
	case bytes.IndexByte(start, 0) >= 0:
		return false, &NotData{"it is not text; if it is an archive, unpack it"}
	case codeFence.Match(start):
		return false, &NotData{"it is Markdown"}
	}
	for _, match := range keyStart.FindAllSubmatch(start, -1) {
		if h.Recognizes(string(match[1])) {
			return false, nil
		}
	}
	if len(start) == sniffBytes && len(bytes.TrimSpace(comments.ReplaceAll(start, nil))) == 0 {
		return false, nil
	}
	return false, &NotData{"it holds no AWS output and no Kubernetes objects"}
}

var comments = regexp.MustCompile(`(?m)^(#.*|---)`)
