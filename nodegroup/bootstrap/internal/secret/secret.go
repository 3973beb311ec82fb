// Package secret hides credentials in scripts and configuration text.
package secret

import (
	"regexp"
	"strings"
)

const mask = "********"

const (
	word = `(?:passw(?:or)?d|passphrase|secret|token|credential|` +
		`(?:api|access|private|license|licence|activation|auth|account|client|shared|signing|encryption|agent|app|ssh|tls)[-_]?key|` +
		`activation[-_]?(?:code|id)|user-data)`
	// Short words count only when they end the name, as in DB_PASS.
	name   = `(?:[\w.-]*` + word + `[\w.-]*|[\w.-]*[_-](?:pass|pwd|pw|pat|auth|cid)|\b(?:pass|auth)|(?-i:[A-Z0-9_]+_KEY))`
	quoted = `"""(?s:.*?)"""|'''(?s:.*?)'''|\\"[^"\n]*\\"|"(?:[^"\\]|\\.)*"|'[^']*'`
	value  = `(` + quoted + `|["']?[^\s"';&|]+)`
	// A command may go on in the next line between a flag and its value.
	gap      = `(?:[ \t]|[\\` + "`" + `]\r?\n)+`
	argument = `(` + quoted + `|[^\s"';&|<>\\-][^\s"';&|]*)`
)

var (
	privateKey = regexp.MustCompile(`(?s)(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----)(.*?)(-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----|\z)`)
	yamlBlock  = regexp.MustCompile(`(?i)^([ \t-]*)` + name + `:[ \t]*[|>][-+0-9]*\s*$`)

	// In these the first group is a name, and the second its value.
	named = []*regexp.Regexp{
		regexp.MustCompile(`(?im)^[ \t-]*(` + name + `):[ \t]+([^\s"'|>#][^\r\n]*)`),
		regexp.MustCompile(`(?i)(` + name + `)\\?["']?(?:=|[ \t]+=[ \t]*|:[ \t]+)` + value),
		regexp.MustCompile(`(?i)(` + name + `)\\?["']:` + value),
		regexp.MustCompile(`(?i)(?:^|\s)(-` + name + `|aws_secret_access_key|aws_session_token)` + gap + argument),
		regexp.MustCompile(`(?i)\bconfig(?:ure)?[ \t]+(?:--?[\w-]+[ \t]+)*(?:set[ \t]+)?\S*?(` + name + `)` + gap + argument),
		regexp.MustCompile(`(?i)ctl\b[^\n|;]*?\s(` + name + `)[ \t]+set` + gap + argument),
	}
	// In these the first group is the secret.
	shaped = []*regexp.Regexp{
		regexp.MustCompile(`://[^\s/:@"']*:([^\s/"']+)@`),
		regexp.MustCompile(`://([\w-]{20,})@`),
		regexp.MustCompile(`(?i)proxy["']?[ \t]*[=:][ \t]*["']?[\w.-]+:([^\s/"']+)@`),
		regexp.MustCompile(`(?i)\bauthorization["']?[ \t]*[:=][ \t]*["']?(?:(?:bearer|basic|token)[ \t]+)?([^\s"']+)`),
		regexp.MustCompile(`\b(?:curl|wget)\b[^\n|;]*?\s(?:-u[ \t]*|--user[ =])["']?[^\s:"']+:([^\s"']+)`),
		regexp.MustCompile(`\b(?:login|sshpass|mysql)\b[^\n|;]*?\s-p[ \t]*` + value),
		regexp.MustCompile(`\becho[ \t]+(?:-n[ \t]+)?` + value + `[ \t]*\|[^\n]*(?:chpasswd|--password-stdin|passwd --stdin)`),
		regexp.MustCompile(`(?i)(?:ConvertTo-SecureString(?:[ \t]+-(?:String|AsPlainText|Force))*|\bnet user[ \t]+\S+)[ \t]+(` +
			quoted + `|[^\s"'/-]\S*)`),
		regexp.MustCompile(`(?i)[?&](?:sig|signature|x-amz-signature|key)=([^\s&"']+)`),
		regexp.MustCompile(`(?i)licen[sc]e=["']?([A-Za-z0-9]{16,})`),
		// A bare --key is as often a file or an S3 object, so its value must look random.
		regexp.MustCompile(`\s--key(?:=|` + gap + `)["']?([A-Za-z0-9]{24,})(?:["'\s;]|$)`),
		regexp.MustCompile(`hooks\.slack\.com/services/([\w/]+)`),
		regexp.MustCompile(`\b((?:AKIA|ASIA)[A-Z0-9]{16}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|` +
			`xox[abprs]-[\w-]{10,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})`),
		// "-----BEGIN" in base64, followed by the name of a private key.
		regexp.MustCompile(`(LS0tLS1CRUdJTiB(?:SU0EgUFJJ|QUklWQVRF|FQyBQUklW|PUEVOU1NI)[\w+/=]*)`),
	}

	// A name that ends so says where a secret is, or how it is handled.
	aboutSecret = regexp.MustCompile(`(?i)(?:file|path|dir|name|arn|url|uri|endpoint|ttl|seconds|stdin|` +
		`providers?|config|helper|authentication|secret[-_]?id|tokens|/etc/passwd)$`)
	// A reference or a switch gives nothing away.
	notSecret = regexp.MustCompile("(?i)^(?:\\$[({].*|\\$[a-z_][\\w:]*|`.*|[|>][-+0-9]*|[\\[{(].*|" +
		"true|false|yes|no|null|none|all|required|optional|bearer|basic|token|/(?:etc|var|run|opt|root|home|tmp|usr|dev)/.*|\\*+|)$")
)

// Mask returns text with the secrets that it can recognise replaced.
func Mask(text string) string {
	text = privateKey.ReplaceAllString(text, "${1}"+mask+"${3}")
	text = maskYAMLBlocks(text)
	for _, pattern := range shaped {
		text = maskLastGroup(text, pattern)
	}
	for _, pattern := range named {
		text = maskLastGroup(text, pattern)
	}
	return text
}

func maskLastGroup(text string, pattern *regexp.Regexp) string {
	var out strings.Builder
	done := 0
	for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
		if pattern.NumSubexp() == 2 && aboutSecret.MatchString(text[at[2]:at[3]]) {
			continue
		}
		start, end := at[len(at)-2], at[len(at)-1]
		literal := text[start] == '\''
		for start < end && strings.ContainsRune(`"'\`, rune(text[start])) {
			start++
		}
		for start < end && strings.ContainsRune(`"'\`, rune(text[end-1])) {
			end--
		}
		// Between single quotes a dollar sign refers to nothing.
		if found := text[start:end]; notSecret.MatchString(found) && (!literal || !strings.HasPrefix(found, "$")) {
			continue
		}
		out.WriteString(text[done:start] + mask)
		done = end
	}
	return out.String() + text[done:]
}

// maskYAMLBlocks masks the indented lines below a line such as "password: |".
func maskYAMLBlocks(text string) string {
	lines := strings.Split(text, "\n")
	keyIndent := -1
	for i, line := range lines {
		content := strings.TrimLeft(line, " \t")
		indent := len(line) - len(content)
		switch {
		case content == "":
		case keyIndent >= 0 && indent > keyIndent:
			lines[i] = line[:indent] + mask
		default:
			keyIndent = -1
			if match := yamlBlock.FindStringSubmatch(line); match != nil {
				keyIndent = len(match[1])
			}
		}
	}
	return strings.Join(lines, "\n")
}
