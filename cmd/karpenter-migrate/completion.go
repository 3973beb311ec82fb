package main

import (
	"fmt"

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

const zshCompletion = "autoload -U +X bashcompinit && bashcompinit\n" + bashCompletion

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print a script that completes commands and flags in your shell",
		ArgsUsage:   "bash|zsh|fish",
		Description: describe("Source the output from your shell's start-up file.", "completion bash > ~/.karpenter-migrate.bash"),
		Action: func(c *cli.Context) error {
			fish, err := c.App.ToFishCompletion()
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
