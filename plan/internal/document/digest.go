package document

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
)

// Digest hashes a document as encoding/json parses it into an any. Files of
// every release carry this digest, so its definition must never change.
func Digest(document any) string {
	sum := sha256.Sum256(appendCanonical(nil, document))
	return "sha256:" + hex.EncodeToString(sum[:])
}

func appendCanonical(out []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		out = append(out, '{')
		for _, key := range slices.Sorted(maps.Keys(value)) {
			out = appendCanonical(appendCanonical(out, key), value[key])
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for _, item := range value {
			out = appendCanonical(out, item)
		}
		return append(out, ']')
	case string:
		out = strconv.AppendInt(append(out, 's'), int64(len(value)), 10)
		return append(append(out, ':'), value...)
	case float64:
		return append(strconv.AppendFloat(append(out, 'd'), value, 'g', -1, 64), ';')
	case bool:
		return strconv.AppendBool(out, value)
	}
	return append(out, 'n')
}
