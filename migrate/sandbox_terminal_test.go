package migrate_test

import (
	"io"
	"os/exec"

	"github.com/creack/pty"
)

// answer runs the binary on a terminal, and types one line.
func (r *rig) answer(line string, code int, args ...string) output {
	r.t.Helper()
	return r.onTerminal(r.Command(args...), line, code)
}

func (r *rig) onTerminal(command *exec.Cmd, typed string, code int) output {
	r.t.Helper()
	command.Env = append(command.Env, "NO_COLOR=1")
	terminal := must(pty.Start(command))
	defer terminal.Close()
	must(io.WriteString(terminal, typed+"\n"))
	// Reading ends with an error when the other side closes.
	text, _ := io.ReadAll(terminal)
	if got := exitCodeOf(r.t, command.Wait()); got != code {
		r.t.Fatalf("%v exited with %d, not %d:\n%s", command.Args, got, code, text)
	}
	return output{r.t, string(text)}
}
