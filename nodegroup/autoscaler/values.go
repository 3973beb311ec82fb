package autoscaler

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// sameValue sees through spellings such as 10m and 10m0s, or 0.5 and 0.50.
func sameValue(a, b string) bool {
	return a == b || parseAlike(time.ParseDuration, a, b) || parseAlike(strconv.ParseBool, a, b) ||
		parseAlike(func(s string) (float64, error) { return strconv.ParseFloat(s, 64) }, a, b)
}

func parseAlike[T comparable](parse func(string) (T, error), a, b string) bool {
	x, errX := parse(a)
	y, errY := parse(b)
	return errX == nil && errY == nil && x == y
}

// into reads a value into a field, which keeps its default if the value is bad.
func into[T any](parse func(string) (T, error), field func(*Autoscaler) *T) func(*Autoscaler, string) error {
	return func(a *Autoscaler, text string) error {
		value, err := parse(text)
		if errors.Is(err, strconv.ErrSyntax) {
			return errors.New("want true or false")
		}
		if err == nil {
			*field(a) = value
		}
		return err
	}
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errors.New("want a duration such as 10m")
	}
	return duration, nil
}

func parseInt32(text string) (int32, error) {
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, errors.New("want a whole number")
	}
	return int32(number), nil
}

func parseCount[T int32 | int64](text string) (T, error) {
	count, err := parseInt32(text)
	if err != nil || count < 0 {
		return 0, errors.New("want a whole number, zero or more")
	}
	return T(count), nil
}

func parseTotal(uncapped int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		low, high, _ := strings.Cut(text, ":")
		least, errLow := strconv.ParseInt(low, 10, 64)
		most, errHigh := strconv.ParseInt(high, 10, 64)
		if errLow != nil || errHigh != nil || least < 0 || most < least {
			return 0, errors.New("want min:max")
		}
		if most >= uncapped {
			return 0, nil
		}
		return most, nil
	}
}
