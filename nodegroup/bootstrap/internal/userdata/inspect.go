package userdata

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	comment = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
	// A call, unlike an edit, is followed by arguments.
	callsBootstrap = regexp.MustCompile(`/etc/eks/bootstrap\.sh["']?,?[ \t]+["']?[\w$\\-]|` +
		`\bnodeadm\b.*\binit\b.*\s(-c|--config-source)\b|\bnodeadm\b.*\s(-c|--config-source)\b.*\binit\b`)
	touchesStartup = regexp.MustCompile(`/etc/eks/bootstrap\.sh|/etc/eks/nodeadm\.d|kubelet\.service|systemctl\s+(re)?start\s+kubelet`)
	setsOwnedValue = regexp.MustCompile(`--(node-labels|register-with-taints|(kube|system)-reserved|eviction-(hard|soft))[= ]|` +
		`\b(registerWithTaints|(kube|system)Reserved|eviction(Hard|Soft)|clusterDNS)\b`)
	setsMaxPods     = regexp.MustCompile(`--max-pods[= ]|\bmaxPods\b|>\s*/etc/eks/eni-max-pods\.txt|sed\s.*/etc/eks/eni-max-pods\.txt`)
	needsGroup      = regexp.MustCompile(`\baws\b.*\bautoscaling\s|aws:autoscaling:groupName|\bcfn-(signal|init)\b`)
	fileOnlyCommand = []string{"cat", "chmod", "chown", "cp", "echo", "grep", "ls", "mv", "patch", "sed", "test", "["}
)

// inspectText reports what text that is kept as it is would do differently under Karpenter.
func (r *reader) inspectText(at source, text string) {
	for i, line := range strings.Split(comment.ReplaceAllString(text, ""), "\n") {
		r.inspectCommand(source{part: at.part, line: i + 1, text: line}, true)
	}
}

func (r *reader) inspectCommand(at source, mayCall bool) {
	text := comment.ReplaceAllString(at.text, "")
	if mayCall && callsBootstrap.MatchString(text) {
		r.hiddenCall(at)
		return
	}
	// Max pods is apart from the rest: the config or the nodes can settle it.
	if setsMaxPods.MatchString(text) {
		r.lost(at, "user-data-max-pods-computed", "this sets max pods at boot, and Karpenter must know it before")
	}
	switch {
	case setsOwnedValue.MatchString(text):
		r.lost(at, "user-data-hidden-setting",
			"this sets %s where Karpenter cannot see it and may override it", strings.Trim(setsOwnedValue.FindString(text), "= "))
	case touchesStartup.MatchString(text):
		r.approximated(at, "user-data-edits-bootstrap", "this changes how the kubelet starts; it is kept, and will act on Karpenter's settings")
	default:
		r.inspectNeedsGroup(at)
	}
}

func (r *reader) inspectNeedsGroup(at source) {
	if needsGroup.MatchString(comment.ReplaceAllString(at.text, "")) {
		r.approximated(at, "user-data-needs-group", "this expects an Auto Scaling group or its stack, which Karpenter's nodes do not have")
	}
}

func (r *reader) hiddenCall(at source) {
	family := AL2
	if !strings.Contains(at.text, "bootstrap.sh") && strings.Contains(at.text, "nodeadm") {
		family = AL2023
	}
	if r.writtenFor(family, at) {
		r.Bootstraps++
		r.lost(at, "user-data-bootstrap-hidden", "this joins the cluster from a place where the call cannot be taken out safely")
	}
}

func (s *script) inspect(stmt *syntax.Stmt, at source) {
	if call := s.findCall(stmt); call != nil {
		s.hiddenCall(source{part: s.name, line: int(call.Pos().Line()), text: s.text(call)})
		return
	}
	args := s.command(stmt)
	onlyEdits := len(args) > 0 && slices.Contains(fileOnlyCommand, path.Base(args[0])) && slices.Contains(args, bootstrapPath)
	s.inspectCommand(at, !onlyEdits)
}

// findCall finds a call of bootstrap.sh anywhere inside a statement.
func (s *script) findCall(stmt *syntax.Stmt) (found *syntax.Stmt) {
	syntax.Walk(stmt, func(node syntax.Node) bool {
		if inner, ok := node.(*syntax.Stmt); ok && found == nil && isBootstrap(s.command(inner)) {
			found = inner
		}
		return found == nil
	})
	return found
}
