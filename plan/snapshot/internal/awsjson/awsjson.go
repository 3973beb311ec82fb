// Package awsjson converts between the AWS SDK's types and the JSON that the AWS CLI prints.
// The SDK's own decoders read the wire formats, which are mostly XML.
package awsjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot/internal/dump"
)

var timeType = reflect.TypeFor[time.Time]()

// Decode fills the SDK value that target points to. Unknown fields are ignored.
func Decode(data []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	return assign(reflect.ValueOf(target).Elem(), value, "")
}

func assign(target reflect.Value, value any, path string) error {
	if value == nil {
		return nil
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	switch value := value.(type) {
	case map[string]any:
		// The CLI decodes IAM policies, which the SDK leaves as text.
		if target.Kind() == reflect.String && strings.HasSuffix(path, "PolicyDocument") {
			text, err := json.Marshal(value)
			target.SetString(string(text))
			return err
		}
		if target.Kind() == reflect.Map {
			return assignMap(target, value, path)
		}
		if target.Kind() == reflect.Struct && target.Type() != timeType {
			return assignStruct(target, value, path)
		}
	case []any:
		if target.Kind() == reflect.Slice {
			return assignSlice(target, value, path)
		}
	case bool:
		if target.Kind() == reflect.Bool {
			target.SetBool(value)
			return nil
		}
	default:
		if assignText(target, fmt.Sprint(value)) {
			return nil
		}
	}
	expected := dump.Describe(target.Type())
	if target.Type() == timeType {
		expected = "an ISO 8601 date or seconds since 1970"
	}
	found, _ := json.Marshal(value) // It was decoded from JSON.
	return fmt.Errorf("%s must be %s, but is %.60s", strings.TrimPrefix(path, "."), expected, found)
}

func assignStruct(target reflect.Value, members map[string]any, path string) error {
	byName := make(map[string]string, len(members))
	for key := range members {
		name := strings.ToLower(key)
		byName[name] = max(byName[name], key)
	}
	for field, slot := range target.Fields() {
		if key, found := byName[strings.ToLower(field.Name)]; found && field.IsExported() {
			if err := assign(slot, members[key], path+"."+key); err != nil {
				return err
			}
		}
	}
	return nil
}

func assignMap(target reflect.Value, members map[string]any, path string) error {
	target.Set(reflect.MakeMap(target.Type()))
	for key, member := range members {
		slot := reflect.New(target.Type().Elem()).Elem()
		if err := assign(slot, member, path+"."+key); err != nil {
			return err
		}
		target.SetMapIndex(reflect.ValueOf(key).Convert(target.Type().Key()), slot)
	}
	return nil
}

func assignSlice(target reflect.Value, items []any, path string) error {
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		if err := assign(target.Index(i), item, path+"["+strconv.Itoa(i)+"]"); err != nil {
			return err
		}
	}
	return nil
}

// assignText takes a string or a number, since YAML tools add and drop quotes.
func assignText(target reflect.Value, text string) bool {
	if target.Kind() == reflect.String {
		target.SetString(spelling(target, text))
		return true
	}
	number, err := strconv.ParseFloat(text, 64)
	isNumber := err == nil && math.Abs(number) < 1<<53
	switch {
	case target.Type() == timeType && isNumber:
		return assignEpoch(target, number)
	case target.Type() == timeType:
		date, ok := dump.ParseDate(text)
		return ok && assignTime(target, date)
	case target.CanFloat() && isNumber:
		target.SetFloat(number)
	case target.CanInt() && isNumber && number == math.Trunc(number) && !target.OverflowInt(int64(number)):
		target.SetInt(int64(number))
	default:
		return false
	}
	return true
}

// spelling gives an enum's value as AWS spells it, so that "spot" is not taken for on-demand.
func spelling(target reflect.Value, text string) string {
	if list := target.MethodByName("Values"); list.IsValid() {
		for _, known := range list.Call(nil)[0].Seq2() {
			if strings.EqualFold(known.String(), strings.TrimSpace(text)) {
				return known.String()
			}
		}
	}
	return text
}

func assignEpoch(target reflect.Value, number float64) bool {
	// As seconds this would be after the year 5000, so it is milliseconds.
	if number < 1e11 {
		number *= 1000
	}
	return assignTime(target, time.UnixMilli(int64(math.Round(number))))
}

func assignTime(target reflect.Value, date time.Time) bool {
	date = date.UTC().Round(time.Millisecond)
	target.Set(reflect.ValueOf(date))
	return date.Year() >= 0 && date.Year() <= 9999
}

// Encode writes an SDK value without its unset fields.
func Encode(value any) ([]byte, error) { return json.Marshal(plain(reflect.ValueOf(value))) }

func plain(value reflect.Value) any {
	value = reflect.Indirect(value)
	switch {
	case !value.IsValid():
		return nil
	case value.Type() == timeType:
		return value.Interface().(time.Time).UTC().Round(time.Millisecond)
	case value.Kind() == reflect.Struct:
		members := map[string]any{}
		for field, member := range value.Fields() {
			if field.IsExported() && !member.IsZero() {
				members[field.Name] = plain(member)
			}
		}
		return members
	case value.Kind() == reflect.Slice:
		items := make([]any, value.Len())
		for i := range items {
			items[i] = plain(value.Index(i))
		}
		return items
	}
	return value.Interface()
}
