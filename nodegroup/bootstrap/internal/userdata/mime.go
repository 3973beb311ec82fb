package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"regexp"
	"strings"
	"unicode/utf8"
)

// EC2 takes 16 KiB of user data, so these bounds are far from any real input.
const (
	maxSize    = 256 << 10
	maxNesting = 5
	maxParts   = 100
)

const (
	shellType       = "text/x-shellscript"
	boothookType    = "text/cloud-boothook"
	cloudConfigType = "text/cloud-config"
	nodeConfigType  = "application/node.eks.aws"
)

var (
	errTooLarge = fmt.Errorf("it is larger than %d KiB when unpacked", maxSize>>10)
	errTooDeep  = fmt.Errorf("it is nested more than %d deep", maxNesting)

	mimeHeader     = regexp.MustCompile(`(?i)^(MIME-Version|Content-Type):`)
	nodeConfigKind = regexp.MustCompile(`apiVersion"?:\s*["']?node\.eks\.aws/`)
)

// part is one document of Linux user data.
type part struct {
	// name says where the part was, for messages.
	name                      string
	kind, filename, mergeType string
	body                      string
}

func isMIME(text string) bool       { return mimeHeader.MatchString(strings.TrimSpace(text)) }
func isNodeConfig(text string) bool { return nodeConfigKind.MatchString(text) }
func isGzip(data []byte) bool       { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

// unwrap takes off layers of base64 and gzip.
func unwrap(data []byte) (string, error) {
	for range maxNesting {
		if len(data) > maxSize {
			return "", errTooLarge
		}
		if isGzip(data) {
			unpacked, err := gzip.NewReader(bytes.NewReader(data))
			if err == nil {
				data, err = io.ReadAll(io.LimitReader(unpacked, maxSize+1))
			}
			if err != nil {
				return "", fmt.Errorf("its gzip stream is damaged: %w", err)
			}
			continue
		}
		decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(data)))
		if err == nil && len(decoded) > 0 && (isGzip(decoded) || utf8.Valid(decoded)) {
			data = decoded
			continue
		}
		if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			return "", errors.New("it is not UTF-8 text")
		}
		// Karpenter drops carriage returns too.
		return strings.ReplaceAll(strings.TrimPrefix(string(data), "\uFEFF"), "\r", ""), nil
	}
	return "", errTooDeep
}

// splitter flattens user data into parts.
type splitter struct {
	parts []part
	size  int
}

func (s *splitter) addDocument(text string, header textproto.MIMEHeader, depth int) error {
	if s.size += len(text); s.size > 2*maxSize {
		return errTooLarge
	}
	if depth > maxNesting {
		return errTooDeep
	}
	kind, params, err := mime.ParseMediaType(header.Get("Content-Type"))
	if err != nil && kind == "" && header.Get("Content-Type") != "" {
		return fmt.Errorf("part %d has a bad Content-Type: %w", len(s.parts)+1, err)
	}
	switch {
	case strings.HasPrefix(kind, "multipart/"):
		return s.addMultipart(text, params["boundary"], depth)
	case kind == "" || kind == "text/plain" || kind == "text/x-not-multipart" || strings.Contains(kind, "gzip"):
		if isMIME(text) {
			message, err := mail.ReadMessage(strings.NewReader(strings.TrimLeft(text, " \t\n")))
			if err != nil {
				return fmt.Errorf("its MIME header is damaged: %w", err)
			}
			return s.addEncoded(message.Body, textproto.MIMEHeader(message.Header), depth+1)
		}
		kind = sniff(text)
	case kind == shellType && strings.HasPrefix(text, "#cloud-"):
		kind = sniff(text)
	}
	if len(s.parts) == maxParts {
		return fmt.Errorf("it has more than %d parts", maxParts)
	}
	p := part{kind: kind, body: text, mergeType: header.Get("Merge-Type")}
	if p.mergeType == "" {
		p.mergeType = header.Get("X-Merge-Type")
	}
	if _, disposition, err := mime.ParseMediaType(header.Get("Content-Disposition")); err == nil {
		p.filename = disposition["filename"]
	}
	if depth > 0 {
		p.name = fmt.Sprintf("part %d", len(s.parts)+1)
	}
	s.parts = append(s.parts, p)
	return nil
}

func (s *splitter) addMultipart(text, boundary string, depth int) error {
	archive := multipart.NewReader(strings.NewReader(text), boundary)
	for {
		next, err := archive.NextRawPart()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF means that the archive was cut short.
			return nil
		}
		if err != nil {
			return fmt.Errorf("its MIME parts cannot be told apart by the boundary %q: %w", boundary, err)
		}
		if err := s.addEncoded(next, next.Header, depth+1); err != nil {
			return err
		}
	}
}

func (s *splitter) addEncoded(body io.Reader, header textproto.MIMEHeader, depth int) error {
	switch strings.ToLower(header.Get("Content-Transfer-Encoding")) {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	data, err := io.ReadAll(body)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("part %d is cut short, or the closing MIME boundary is missing", len(s.parts)+1)
	}
	var text string
	if err == nil {
		text, err = unwrap(data)
	}
	if err != nil {
		return fmt.Errorf("part %d: %w", len(s.parts)+1, err)
	}
	return s.addDocument(text, header, depth)
}

// sniff gives the type of a part that declares none.
func sniff(text string) string {
	text = strings.TrimSpace(text)
	for _, known := range [][2]string{
		{"#!", shellType}, {"#cloud-boothook", boothookType}, {"#cloud-config-", "text/cloud-config-archive"},
		{"#cloud-config", cloudConfigType}, {"#include", "text/x-include-url"}, {"## template: jinja", "text/jinja2"},
	} {
		if strings.HasPrefix(text, known[0]) {
			return known[1]
		}
	}
	if isNodeConfig(text) {
		return nodeConfigType
	}
	return "text/plain"
}

// joinParts always writes MIME, because Karpenter guesses the type of anything else.
func joinParts(parts []part) string {
	if len(parts) == 0 {
		return ""
	}
	boundary := "BOUNDARY"
	for _, p := range parts {
		for n := 0; strings.Contains(p.body, "--"+boundary); n++ {
			boundary = fmt.Sprintf("%d-%d-BOUNDARY", len(p.body), n)
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n", boundary)
	for _, p := range parts {
		fmt.Fprintf(&out, "\n--%s\nContent-Type: %s\n", boundary, p.kind)
		if p.filename != "" {
			fmt.Fprintf(&out, "Content-Disposition: %s\n", mime.FormatMediaType("attachment", map[string]string{"filename": p.filename}))
		}
		if p.mergeType != "" {
			fmt.Fprintf(&out, "Merge-Type: %s\n", p.mergeType)
		}
		out.WriteString("\n" + strings.TrimRight(p.body, "\n") + "\n")
	}
	fmt.Fprintf(&out, "\n--%s--\n", boundary)
	return out.String()
}
