package account

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
)

// Failure is a read that failed.
type Failure struct {
	What       string
	Permission string
	Reason     string
	Optional   bool
}

// call names a read for the user.
type call struct {
	what, action string
	optional     bool
}

func (c call) failure(err error) Failure {
	f := Failure{What: c.what, Optional: c.optional}
	// The SDK's own text has a request ID, which would make two scans differ.
	switch code := errorCode(err); {
	case isDenied(err):
		f.Permission, f.Reason = c.action, "access denied"
	case code != "":
		f.Reason = fmt.Sprintf("%s failed with %s", c.action, code)
	default:
		f.Reason = c.action + " got no answer"
	}
	return f
}

func errorCode(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func httpStatus(err error) int {
	var response interface{ HTTPStatusCode() int }
	if errors.As(err, &response) {
		return response.HTTPStatusCode()
	}
	return 0
}

func isDenied(err error) bool {
	code := errorCode(err)
	return strings.HasPrefix(code, "AccessDenied") || code == "UnauthorizedOperation" ||
		httpStatus(err) == 403 && !hasBadCredentials(err) && !isThrottled(err)
}

func hasBadCredentials(err error) bool {
	return slices.Contains([]string{
		"ExpiredToken", "ExpiredTokenException", "RequestExpired", "InvalidClientTokenId", "UnrecognizedClientException",
		"AuthFailure", "SignatureDoesNotMatch", "InvalidSignatureException",
	}, errorCode(err))
}

func isNotFound(err error) bool {
	code := errorCode(err)
	return strings.Contains(code, "NotFound") || code == "NoSuchEntity"
}
