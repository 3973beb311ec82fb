package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// The exit codes. They follow kubectl diff, where 1 is an answer and not a failure.
const (
	exitFine       = 0
	exitLookAtThis = 1
	exitBadInput   = 2
	exitFailed     = 3
)

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// lookAtThis is the outcome of a command that worked and whose answer needs
// attention. An empty message prints nothing.
func lookAtThis(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitLookAtThis}
}

// usagef reports wrong usage.
func usagef(format string, args ...any) error { return badInput(fmt.Errorf(format, args...)) }

// badInput marks an error, if there is one, as caused by unreadable input.
func badInput(err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, exitBadInput}
}

func exitCode(err error) int {
	if err == nil {
		return exitFine
	}
	if marked, ok := errors.AsType[exitError](err); ok {
		return marked.code
	}
	if _, ok := errors.AsType[*migrate.Refusal](err); ok {
		return exitLookAtThis
	}
	if _, ok := errors.AsType[*snapshot.InputError](err); ok || errors.Is(err, migrate.ErrUsage) {
		return exitBadInput
	}
	// The cli package's own refusals, such as help for an unknown command. Errors
	// of other packages can have an ExitCode too, but reach us wrapped.
	if _, ok := err.(cli.ExitCoder); ok { //nolint:errorlint // See above.
		return exitBadInput
	}
	return exitFailed
}
