package snapshot

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot/internal/awsjson"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot/internal/document"
)

type loadedResource struct {
	value any
	file  string
}

const unknownOutput = "they are neither AWS output that planning uses nor Kubernetes objects"

func (l *loader) addResource(r *resource, o document.Object) error {
	value := r.empty()
	err := awsjson.Decode(o.JSON, value)
	// Helm values and kustomizations also have keys such as "cluster" and "images".
	if reflect.ValueOf(value).Elem().IsZero() && err == nil && len(o.JSON) > len("{}") {
		l.skip(o.File, "document", unknownOutput)
		return nil
	}
	if err != nil {
		return o.Fault(fmt.Sprintf("invalid %s: %s", r.name, err), "Correct the value, or save the command's output again")
	}
	id := r.id(value)
	if id == "" {
		return o.Fault(fmt.Sprintf("this %s lacks its name or ID, so the file may be truncated", r.name), "Save the command's whole output, without --query")
	}
	if err := l.identity.noteResource(value, o); err != nil {
		return err
	}
	l.recognized = true
	if l.resources[r] == nil {
		l.resources[r] = map[string]loadedResource{}
	}
	next := loadedResource{value, o.File}
	if other, repeated := l.resources[r][id]; repeated && !reflect.DeepEqual(other.value, value) {
		if modifiedLater(other.value, value) {
			next, other = other, next
		}
		l.skip(other.file, r.name, supersededBy(next.file))
	}
	l.resources[r][id] = next
	return nil
}

func modifiedLater(a, b any) bool {
	group, ok := a.(*ekstypes.Nodegroup)
	return ok && aws.ToTime(group.ModifiedAt).After(aws.ToTime(b.(*ekstypes.Nodegroup).ModifiedAt))
}

// addBareAWS takes output that has no outer key, or what is left around one.
func (l *loader) addBareAWS(o document.Object, fields members) error {
	if r := resourceWith(fields); r != nil {
		return l.addResource(r, o)
	}
	if token := string(fields["nexttoken"]); len(token) > len(`""`) && token != "null" {
		l.skip(o.File, "", morePages)
	}
	if fields["ebsencryptionbydefault"] != nil || fields["kmskeyid"] != nil && fields["volumeid"] == nil {
		return l.addEBSDefaults(o)
	}
	for key, value := range fields {
		if resourceUnder(key) != nil && string(value) == "[]" {
			l.recognized = true
			return nil
		}
	}
	if !o.Wrapper {
		l.skip(o.File, "document", unknownOutput)
	}
	return nil
}

func (l *loader) addEBSDefaults(o document.Object) error {
	var output struct {
		KmsKeyID               string
		EbsEncryptionByDefault *bool
	}
	if err := o.Decode("EBS default", &output); err != nil {
		return err
	}
	l.recognized = true
	l.ebsKey = cmp.Or(output.KmsKeyID, l.ebsKey)
	l.ebsEncrypted = cmp.Or(output.EbsEncryptionByDefault, l.ebsEncrypted)
	return nil
}

// defaultEBSKey takes a key saved without the on/off setting to be in use, which is the safer guess.
func (l *loader) defaultEBSKey() string {
	switch {
	case l.ebsEncrypted == nil:
		return l.ebsKey
	case *l.ebsEncrypted:
		return cmp.Or(l.ebsKey, "alias/aws/ebs")
	}
	return ""
}
