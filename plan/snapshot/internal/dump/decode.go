package dump

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxRespelled bounds how often one object is fixed and decoded again.
const maxRespelled = 50

// Decode fills target, ignoring unknown fields. what names the object in errors.
func (o Object) Decode(what string, target any) error {
	err := json.Unmarshal(o.JSON, target)
	if err == nil {
		return nil
	}
	const fix = "Correct the value; if it is a placeholder, render the template first"
	if date, ok := errors.AsType[*time.ParseError](err); ok && o.respellDate(date.Value) {
		return o.Decode(what, target)
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return o.Fault(fmt.Sprintf("invalid %s: %.200s", what, err), fix)
	}
	end := min(int(mismatch.Offset), len(o.JSON))
	if o.FromYAML && mismatch.Type.Kind() == reflect.Bool && o.respellSwitch(end) {
		return o.Decode(what, target)
	}
	o.Line += bytes.Count(o.JSON[:end], newline)
	cause := fmt.Sprintf("invalid %s: %s must be %s, but is %.40s", what, mismatch.Field, Describe(mismatch.Type), article(mismatch.Value))
	// YAML that is cut within a key ends in a string where an object belongs.
	if kind := mismatch.Type.Kind(); o.FromYAML && (kind == reflect.Struct || kind == reflect.Map) && len(bytes.Trim(o.JSON[end:], "]} \n")) == 0 {
		return o.Fault(cause+", so the file may be truncated", "Save it again, or correct the value")
	}
	return o.Fault(cause, fix)
}

// respellSwitch turns the yes, no, on or off that ends at end into JSON, as kubectl would.
// Only the field's type tells it from a label that reads the same.
func (o *Object) respellSwitch(end int) bool {
	start := bytes.LastIndexByte(o.JSON[:max(end-1, 0)], '"')
	if o.respelled++; start < 0 || o.respelled > maxRespelled {
		return false
	}
	value, found := map[string]string{`"yes"`: "true", `"on"`: "true", `"no"`: "false", `"off"`: "false"}[strings.ToLower(string(o.JSON[start:end]))]
	if found {
		o.JSON = slices.Concat(o.JSON[:start], []byte(value), o.JSON[end:])
	}
	return found
}

// respellDate undoes what a YAML library did to a date on a round trip.
func (o *Object) respellDate(text string) bool {
	date, ok := ParseDate(text)
	o.JSON = bytes.ReplaceAll(o.JSON, []byte(strconv.Quote(text)), []byte(strconv.Quote(date.Format(time.RFC3339))))
	o.respelled++
	return ok && o.respelled <= maxRespelled
}

// ParseDate takes the forms of ISO 8601 that tools write. A date without a zone is in UTC.
func ParseDate(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly} {
		if date, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return date, true
		}
	}
	return time.Time{}, false
}

// Describe says in plain words what a value of a Go type looks like in a file.
func Describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number"
	}
	return "a whole number"
}

func article(noun string) string {
	if noun == "array" || noun == "object" {
		return "an " + noun
	}
	return "a " + noun
}
