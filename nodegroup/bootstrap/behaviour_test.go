package bootstrap_test

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
)

// trace interprets a script, and returns the programs that it would start, without starting any.
func trace(t *testing.T, script string) []string {
	t.Helper()
	var lock sync.Mutex
	var commands []string
	runner, err := interp.New(interp.Env(expand.ListEnviron()), interp.Dir(t.TempDir()),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc {
			return func(_ context.Context, args []string) error {
				lock.Lock()
				defer lock.Unlock()
				commands = append(commands, strings.Join(args, " "))
				return nil
			}
		}),
		interp.OpenHandler(func(context.Context, string, int, os.FileMode) (io.ReadWriteCloser, error) {
			return os.OpenFile(os.DevNull, os.O_RDWR, 0)
		}))
	if err != nil {
		t.Fatal(err)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script+"\nwait\n"), "")
	if err == nil {
		err = runner.Run(t.Context(), file)
	}
	if err != nil {
		t.Fatalf("%v:\n%s", err, script)
	}
	return commands
}

// A shell interpreter is the judge: the rest must start the same programs with
// the same arguments, and the lifted labels must be those that the call got.
func TestConvertedScriptBehavesAsTheOriginal(t *testing.T) {
	const join = call + `--kubelet-extra-args "--node-labels=$L"`
	for _, script := range []string{
		shell("set -eu", "L=a=b", "before $L", join, "after $L"),
		shell("A=1; B=${A}2; L=k=$B; before; " + join + "; after $A"),
		shell(`f() { tool "$@" $V; }`, "V='x y'", "L=k=${U:-d}${V:+z}", join+" # joins", "f 1", "for i in 1 2; do f $i; done # last"),
		shell("L=k=a", `L+=",j="'b'`, join+" >/log 2>&1", "tool <<E", "$L", "E"),
		shell("P=(k=a j=b)", `L="${P},z=1"`, "export KEEP=1", "tool <<-E", "\tx", "\tE", join, `after "${P[@]}"`),
		shell("L=k=a", "M=$L", "L=k=b", join, "L=k=c", "if test -n $M; then after $L $M; fi"),
	} {
		result := bootstrap.Parse([]byte(script), "")
		if codes, notes := findings(result); codes != "commands-deferred" {
			t.Fatalf("%s raised:\n%s", script, notes)
		}
		want := trace(t, script)
		at := slices.IndexFunc(want, func(command string) bool { return strings.HasPrefix(command, call) })
		_, labels, _ := strings.Cut(want[at], "--node-labels=")
		if given := strings.Join(slices.Sorted(strings.SplitSeq(labels, ",")), " "); lifted(result) != given {
			t.Errorf("lifted %q, but the call got %q", lifted(result), given)
		}
		want[at] = "pgrep -x kubelet"
		rest := result.UserData[strings.Index(result.UserData, "#!"):strings.LastIndex(result.UserData, "--BOUNDARY--")]
		if got := trace(t, rest); !slices.Equal(got, want) {
			t.Errorf("it starts %q, want %q:\n%s", got, want, rest)
		}
	}
}
