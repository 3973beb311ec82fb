package migrate_test

import (
	"io"

	"github.com/creack/pty"
)

// answer runs the binary on a terminal, and types one line.
func (r *rig) answer(line string, code int, args ...string) output {
	r.t.Helper()
	command := r.Command(args...)
	command.Env = append(command.Env, "NO_COLOR=1")
	terminal := must(pty.Start(command))
	defer terminal.Close()
	must(io.WriteString(terminal, line+"\n"))
	// Reading ends with an error when the other side closes.
	text, _ := io.ReadAll(terminal)
	if got := exitCodeOf(r.t, command.Wait()); got != code {
		r.t.Fatalf("%v exited with %d, not %d:\n%s", args, got, code, text)
	}
	return output{r.t, string(text)}
}
