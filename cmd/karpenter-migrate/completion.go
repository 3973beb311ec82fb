package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// completionFlag, given last, makes the cli package list what could come next.
const completionFlag = "--generate-bash-completion"

// After "--" the cli package would run the command instead of completing it,
// so the scripts never pass one on.
const bashCompletion = `_karpenter_migrate() {
  local word=${COMP_WORDS[COMP_CWORD]} before=("${COMP_WORDS[@]:0:2}")
  [[ ${COMP_WORDS[1]} == -* ]] && return
  if ((COMP_CWORD == 1)); then
    before=("${COMP_WORDS[0]}")
  elif [[ $word == -* ]]; then
    before+=(-)
  fi
  COMPREPLY=($(compgen -W "$(SHELL=bash "${before[@]}" ` + completionFlag + ` 2>/dev/null)" -- "$word"))
}
complete -o default -F _karpenter_migrate karpenter-migrate
`

// bashcompinit needs compinit, which a plain .zshrc has not run.
const zshCompletion = `(( $+functions[compdef] )) || { autoload -U compinit && compinit -i; }
autoload -U +X bashcompinit && bashcompinit
` + bashCompletion

// fishCompletion is for the program's own name, even when kubectl runs it: fish completes a command of one word.
func fishCompletion() (string, error) {
	app := newApp(ownName)
	app.Setup()
	script, err := app.ToFishCompletion()
	// Back quotes mark a flag's placeholder, which only help takes out.
	return strings.ReplaceAll(script, "`", ""), err
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a script that completes commands and flags in your shell",
		ArgsUsage: "bash|zsh|fish",
		Description: describe("Source the output from your shell's start-up file. It completes the program\n"+
			"under its own name, not as a kubectl plugin.",
			"completion bash > ~/.karpenter-migrate.bash", "completion fish > ~/.config/fish/completions/karpenter-migrate.fish"),
		Action: func(c *cli.Context) error {
			fish, err := fishCompletion()
			if err != nil {
				return err
			}
			script, known := map[string]string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fish}[c.Args().First()]
			if !known || c.NArg() != 1 {
				return usagef("completion takes one shell: bash, zsh or fish")
			}
			_, err = fmt.Fprint(c.App.Writer, script)
			return err
		},
	}
}
