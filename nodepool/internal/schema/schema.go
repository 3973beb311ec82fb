// Package schema validates custom resources offline, with the API server's own code.
package schema

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Schema is one compiled version of a cluster-scoped CRD.
type Schema struct {
	structure *structural.Structural
	openAPI   validation.SchemaValidator
	rules     *rules
}

// Compile prepares a schema for any number of objects.
func Compile(props *apiextensionsv1.JSONSchemaProps) (*Schema, error) {
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(props, &internal, nil); err != nil {
		return nil, err
	}
	structure, err := structural.NewStructural(&internal)
	if err != nil {
		return nil, err
	}
	openAPI, _, err := validation.NewSchemaValidator(&internal)
	if err != nil {
		return nil, err
	}
	return &Schema{structure, openAPI, newRules(structure)}, nil
}

// Validate returns what the server would say to creating the object with
// strict field validation. It prunes and defaults the object in place.
func (s *Schema) Validate(object map[string]any) error {
	var problems []string
	for _, path := range pruning.PruneWithOptions(object, s.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		problems = append(problems, "unknown field "+path)
	}
	defaulting.Default(object, s.structure)

	errs := metavalidation.ValidateObjectMetaAccessor(&unstructured.Unstructured{Object: object}, false,
		metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	errs = append(errs, validation.ValidateCustomResource(nil, object, s.openAPI)...)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, s.structure, object)...)
	// The rules assume an object of the right shape.
	if len(errs) == 0 {
		errs = s.rules.check(object)
	}
	for _, err := range errs {
		if _, isText := err.BadValue.(string); !isText {
			// A rule on a whole object would quote it, user data included.
			err.BadValue = field.OmitValueType{}
		}
		problems = append(problems, err.Error())
	}
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return errors.New(strings.Join(problems, "; "))
}
