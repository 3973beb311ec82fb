package nodepool

import (
	"fmt"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
)

// supersede rewrites the ledger of user data that the config replaces. What was
// lifted still holds; the rest is gone, and raises one finding in all.
func (c *conversion) supersede(ledger []nodegroup.Entry) []nodegroup.Entry {
	untranslated := 0
	for i := range ledger {
		entry := &ledger[i]
		if entry.Code == "user-data-max-pods-computed" || entry.Code == "" && entry.Target != "EC2NodeClass.userData" {
			continue
		}
		if entry.Code != "" {
			untranslated++
		}
		*entry = nodegroup.Entry{Setting: entry.Setting, Value: entry.Value, Fate: nodegroup.NoEquivalent,
			Note: "replaced by the config's userData"}
	}
	if untranslated > 0 {
		ledger = append(ledger, nodegroup.Entry{
			Setting: "userData", Fate: nodegroup.Approximated, Code: "user-data-replaced",
			Note: fmt.Sprintf("The config replaces user data in which not everything could be translated. "+
				"The ledger lists those lines (%d).", untranslated),
		})
	}
	return ledger
}

// readReplacement returns the config's user data: as written, unless it holds
// something that Karpenter must be told of, or would misread.
func (c *conversion) readReplacement(text string) string {
	if c.family == awsv1.AMIFamilyCustom {
		return text
	}
	found := bootstrap.Parse([]byte(text), bootstrapFamily(c.family))
	if c.family == "" {
		c.inferFamily(found.Family)
	}
	// Karpenter would misread a bare cloud-config, PowerShell in its tags, and encoded text.
	plain := strings.ContainsAny(strings.TrimSpace(text), " #[") && !strings.Contains(strings.ToLower(text), "base64")
	verbatim := plain && !strings.HasPrefix(text, "#cloud-") && !strings.Contains(text, "<powershell>")
	for i, entry := range found.Ledger {
		verbatim = verbatim && (entry.Target == "EC2NodeClass.userData" && entry.Result == "" || entry.Fate == nodegroup.Unknown)
		found.Ledger[i].Setting = "config." + entry.Setting
		found.Ledger[i].Note = strings.Replace(entry.Note, "User data", "The config's userData", 1)
	}
	c.liftUserData(found)
	if verbatim {
		return text
	}
	return found.UserData
}
