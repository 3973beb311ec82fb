// Package rules says what becomes of every field of a node group, an Auto
// Scaling group, a launch template and a launch configuration.
package rules

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

// Rule says what becomes of one field, and of everything below it.
type Rule struct {
	// Field is a dotted path from the table's type, through pointers and lists.
	Field string
	// Fate is empty for a field that describes the object and sets nothing.
	Fate nodegroup.Fate
	// Target is where a converted field goes. The conversion records such fields itself.
	Target string
	// Note says why a field has no equivalent.
	Note string
	// Code is the finding that the field raises, unless its value is one of Harmless.
	Code     string
	Harmless []string
}

// Table has the rules for one of the SDK's types.
type Table struct {
	Title string
	Rules []Rule
}

// Find returns the rule of exactly this field.
func (t Table) Find(field string) (Rule, bool) {
	i := slices.IndexFunc(t.Rules, func(r Rule) bool { return r.Field == field })
	if i < 0 {
		return Rule{}, false
	}
	return t.Rules[i], true
}

// Unconverted returns a ledger entry for each field of the object that is set
// and has no equivalent. A field without a rule is reported, never skipped.
func (t Table) Unconverted(source string, object any) []nodegroup.Entry {
	var entries []nodegroup.Entry
	var walk func(field string, value reflect.Value)
	walk = func(field string, value reflect.Value) {
		rule, ruled := t.Find(field)
		switch {
		case !value.IsValid() || ruled && rule.Fate != nodegroup.NoEquivalent:
		case !ruled && value.Kind() == reflect.Pointer:
			walk(field, value.Elem())
		case !ruled && value.Kind() == reflect.Slice:
			for i := range value.Len() {
				walk(field, value.Index(i))
			}
		case !ruled && value.Kind() == reflect.Struct:
			for child, childValue := range value.Fields() {
				if child.IsExported() {
					walk(strings.TrimPrefix(field+"."+child.Name, "."), childValue)
				}
			}
		default:
			if !ruled {
				rule = Rule{Code: "setting-lost", Note: "This release does not know the setting."}
			}
			if text := describe(value); text != "" && text != "false" && text != "0" {
				if entry := rule.entry(source+"."+field, text); !slices.Contains(entries, entry) {
					entries = append(entries, entry)
				}
			}
		}
	}
	walk("", reflect.ValueOf(object))
	return entries
}

func (r Rule) entry(setting, value string) nodegroup.Entry {
	entry := nodegroup.Entry{Setting: setting, Value: value, Fate: nodegroup.NoEquivalent, Note: r.Note}
	switch {
	case slices.Contains(r.Harmless, value):
		entry.Note = "This value needs no setting."
	case r.Code != "":
		// The note becomes a finding's message, which is read apart from the ledger.
		entry.Code, entry.Note = r.Code, fmt.Sprintf("%s is %s. %s", setting, value, r.Note)
	}
	return entry
}

// Describe writes what is set in an SDK value on one line.
func Describe(value any) string { return describe(reflect.ValueOf(value)) }

func describe(value reflect.Value) string {
	var parts []string
	switch value.Kind() {
	case reflect.Invalid:
		return ""
	case reflect.Pointer:
		return describe(value.Elem())
	case reflect.Slice:
		for i := range value.Len() {
			if text := describe(value.Index(i)); text != "" {
				parts = append(parts, text)
			}
		}
		return strings.Join(parts, ", ")
	case reflect.Struct:
		if moment, ok := value.Interface().(time.Time); ok {
			return moment.UTC().Format(time.RFC3339)
		}
		for field, fieldValue := range value.Fields() {
			if !field.IsExported() {
				continue
			}
			if text := describe(fieldValue); strings.Contains(text, "=") {
				parts = append(parts, field.Name+"=("+text+")")
			} else if text != "" {
				parts = append(parts, field.Name+"="+text)
			}
		}
		return strings.Join(parts, " ")
	default:
		return fmt.Sprint(value.Interface())
	}
}

func rulesFor(fields string, rule Rule) []Rule {
	var all []Rule
	for field := range strings.FieldsSeq(fields) {
		rule.Field = field
		all = append(all, rule)
	}
	return all
}

// describes marks fields that are identity or state.
func describes(fields string) []Rule { return rulesFor(fields, Rule{}) }

func becomes(fields, target string) []Rule {
	return rulesFor(fields, Rule{Fate: nodegroup.Converted, Target: target})
}

// moot marks fields whose loss changes nothing for pods: a ledger line is enough.
func moot(fields, why string) []Rule {
	return rulesFor(fields, Rule{Fate: nodegroup.NoEquivalent, Note: why})
}

func raises(code, fields, why string, harmless ...string) []Rule {
	return rulesFor(fields, Rule{Fate: nodegroup.NoEquivalent, Note: why, Code: code, Harmless: harmless})
}

func under(prefix string, groups ...[]Rule) []Rule {
	all := slices.Concat(groups...)
	for i := range all {
		all[i].Field = prefix + "." + all[i].Field
	}
	return all
}
