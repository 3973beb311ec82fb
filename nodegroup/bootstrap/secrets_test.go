package bootstrap_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
)

func TestMaskSecrets(t *testing.T) {
	for _, text := range []string{
		"export API_TOKEN=hunter2", `DB_PASS="a hunter2 b"`, "PASSWORD='$hunter2'", "DD_API_KEY=hunter2 sh install.sh", "STRIPE_KEY=hunter2",
		"agent --token hunter2 --verbose", "agent --license-key=hunter2", "falconctl -s --cid=hunter2", "amazon-ssm-agent -register -activation-code hunter2",
		"aws configure set aws_secret_access_key hunter2", "docker login -u me -p hunter2", "echo hunter2 | docker login --password-stdin", "echo 'root:hunter2' | chpasswd",
		"curl -u me:hunter2 https://example.com", `curl -H "Authorization: Bearer hunter2"`, `curl -H "X-Api-Key: hunter2"`, "curl 'https://example.com/f?a=1&sig=hunter2'",
		"http_proxy=http://me:hunter2@proxy:3128", "redis://:hunter2@cache", "https://me:a@hunter2@example.com", `https-proxy = "me:hunter2@proxy:3128"`,
		`password = "hunter2"`, `"auth" = 'hunter2'`, "user-data = \"\"\"\nhunter2\n\"\"\"", `{"identitytoken":"hunter2"}`, `echo "{\"password\": \"hunter2\"}"`,
		"  password: two words hunter2", "- client_secret: 'hunter2'", "token: |\n  first\n  hunter2\nnext: 1",
		`$AdminPassword = "hunter2"`, `ConvertTo-SecureString "hunter2" -AsPlainText`, "Join-Domain -Password 'hunter2'", "net user admin hunter2 /add",
		"-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----", "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2",
		"agent --token \\\n  hunter2", "agent \\\r\n  --password \\\r\n\t'a hunter2'", "Join-Domain -Password `\n  hunter2", "NEW_RELIC_LICENSE=hunter2" + strings.Repeat("0", 33),
		"sentinelctl management token set hunter2", "npm config set //example.com/:_authToken hunter2", "git config --global github.token hunter2",
		"nessuscli agent link --key=hunter2" + strings.Repeat("0", 57) + " --cloud",
		"git clone https://hunter2" + strings.Repeat("0", 30) + "@example.com/r", "echo ghp_hunter2" + strings.Repeat("0", 30),
	} {
		masked, found := bootstrap.MaskSecrets(text)
		if !found || strings.Contains(masked, "hunter2") {
			t.Errorf("%q became %q", text, masked)
		}
		if again, _ := bootstrap.MaskSecrets(masked); again != masked {
			t.Errorf("masking %q again gave %q", masked, again)
		}
	}
}

func TestMaskSecretsLeavesOtherText(t *testing.T) {
	for _, text := range []string{
		`TOKEN=$(curl -X PUT -H "X-aws-ec2-metadata-token-ttl-seconds: 600" $URL)`, `curl -H "X-aws-ec2-metadata-token: $TOKEN" $URL`,
		`PASSWORD="${FROM_ELSEWHERE}"`, "aws secretsmanager get-secret-value --secret-id db", "--token-file /etc/token", "httpTokens: required",
		"DisableKubeletCloudCredentialProviders: true", "- key: dedicated", "--register-with-taints=key=value:NoSchedule", "https://example.com:8443/a@b",
		"-----BEGIN CERTIFICATE-----\nabc\n-----END CERTIFICATE-----", "mkdir -p /etc/a", "automountServiceAccountToken: false", "topologyKey: zone",
		"agent --token \\\n  --verbose", "aws s3api get-object --key releases/2024/agent-installer-linux.rpm", "curl --key client.pem", "aws configure set region eu-west-1",
		"# License: Apache-2.0", "ACCEPT_LICENSE=Y", "# the token set by the operator",
		"  userData: |\n    #!/bin/bash\n    ls", "exec > >(tee /var/log/user-data.log|logger -t user-data -s 2>/dev/console)",
	} {
		if masked, found := bootstrap.MaskSecrets(text); found || masked != text {
			t.Errorf("%q became %q", text, masked)
		}
	}
}

func TestLedgerQuotesNoSecret(t *testing.T) {
	for _, input := range []string{
		shell(call, "agent --token hunter2"),
		shell(call, "agent --token \\\n  hunter2"),
		shell(call, "agent "+strings.Repeat("x", 212)+" https://me:hunter2andmore@example.com"),
		shell(call + `--kubelet-extra-args "--node-labels=a=$(curl -u me:hunter2 host)"`),
		shell("PASSWORD=hunter2 ("),
		"[settings.a]\npassword = \"hunter2\" oops",
		powerShell("& $Join -EKSClusterName prod", "net user admin hunter2"),
	} {
		result := bootstrap.Parse([]byte(input), "")
		if _, notes := findings(result); !strings.Contains(notes, "***") || strings.Contains(fmt.Sprint(result.Ledger), "hunter") {
			t.Errorf("the ledger of %q is:\n%v", input, result.Ledger)
		}
	}
}
