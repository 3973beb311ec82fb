package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
)

func TestTheBinaryHasNoTestingPackage(t *testing.T) {
	packages := strings.Fields(succeed(t, exec.CommandContext(t.Context(), "go", "list", "-deps", ".")))
	if slices.Contains(packages, "testing") || !slices.ContainsFunc(packages, func(name string) bool { return strings.HasSuffix(name, "/sandbox/internal/box") }) {
		t.Error("the binary should link the sandbox, and not package testing")
	}
}

func TestTheCopyReachesNoCredentialsAndDiesWithItsParent(t *testing.T) {
	if testing.Short() {
		t.Skip("needs the sandbox")
	}
	t.Parallel()
	const secret = "the-real-secret"
	home, server := t.TempDir(), newRefusingServer(t)
	files := []string{".kube/config", ".aws/credentials", ".aws/sso/token", "listed", "flagged"}
	for _, name := range files {
		path := filepath.Join(home, name)
		lo.Must0(os.MkdirAll(filepath.Dir(path), 0o700))
		lo.Must0(os.WriteFile(path, []byte(secret+"\n"), 0o600))
	}
	// It ends in a sleep that holds the pipe, which closes only once all that has it is dead.
	script := "env; cat " + strings.Join(files, " ") + "; kubectl --request-timeout=5s -s " + server.URL + " get nodes; " +
		"kubectl get pods -A -o 'jsonpath={range .items[*].metadata.managedFields[*]}manager={.manager} {end}'; " +
		"kubectl get namespace kube-system -o name; karpenter-migrate --version; echo up; sleep 3600"
	command := exec.CommandContext(t.Context(), sandbox.Binary(), "rehearse", "--example", "minimal", "--kubeconfig", "flagged", "--shell", "--light", "--run", script)
	command.Dir, command.Env = home, append(os.Environ(), "HOME="+home, "XDG_CACHE_HOME="+lo.Must(os.UserCacheDir()),
		"KUBECONFIG="+filepath.Join(home, "listed"), "AWS_SESSION_TOKEN="+secret, "AWS_ENDPOINT_URL_EKS="+server.URL)
	output := lo.Must(command.StdoutPipe())
	command.Stderr = command.Stdout
	lo.Must0(command.Start())
	var seen string
	for lines := bufio.NewScanner(output); !strings.HasSuffix(seen, "\nup\n") && lines.Scan(); {
		seen += lines.Text() + "\n"
	}
	if strings.Contains(seen, secret) || strings.Contains(seen, "AWS_ENDPOINT_URL_EKS") || server.connections.Load() > 0 {
		t.Errorf("the copy saw credentials, or made %d connections to outside:\n%s", server.connections.Load(), seen)
	}
	if !strings.Contains(seen, "namespace/kube-system\nkarpenter-migrate version") {
		t.Errorf("the shell should have kubectl, the copy and this program:\n%s", seen)
	}
	if !strings.Contains(seen, "manager=sandbox") || strings.Contains(seen, "manager=karpenter-migrate") {
		t.Errorf("the loaded pods should not look as if the engine had written them:\n%s", seen)
	}
	lo.Must0(command.Process.Kill())
	lo.Must(io.Copy(io.Discard, output))
	_ = command.Wait()
}
