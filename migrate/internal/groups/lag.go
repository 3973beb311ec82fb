package groups

import (
	"fmt"
	"time"
)

// lagAtMost is how long a change waits for EKS's desired size to catch up with the ASG's. Then the ASG's counts.
const lagAtMost = 2 * time.Minute

// ErrLagging is the ErrBusy of a managed group whose two desired sizes differ. Nothing has been sent.
var ErrLagging = fmt.Errorf("%w: EKS has yet to show the desired size of its Auto Scaling group", ErrBusy)

// awaitAgreement holds a change while the sizes differ, since AWS does not say which of them an update keeps.
func (a *API) awaitAgreement(group State) error {
	if !group.Lagging {
		delete(a.laggingSince, group.Name)
		return nil
	}
	if a.laggingSince[group.Name].IsZero() {
		a.laggingSince[group.Name] = time.Now()
	}
	if time.Since(a.laggingSince[group.Name]) < lagAtMost {
		return ErrLagging
	}
	return nil
}
