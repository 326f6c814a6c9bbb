package controller

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
)

// A leader that cannot renew stops retryPeriod + renewDeadline after its last renewal. That sum
// must stay below kube.LeaseDuration, after which a standby takes over. A standby reads the lease
// every 1 to 2.2 retryPeriods.
const (
	renewDeadline = 7 * time.Second
	retryPeriod   = time.Second
)

// whileLeader runs lead whenever this process holds the manager's lease, until ctx ends or lead
// fails. A lost lease is no failure: lead is stopped, and the process stands by.
func whileLeader(ctx context.Context, client coordination.LeasesGetter, namespace, manager string, lead func(context.Context) error) error {
	leases, meta := client.Leases(namespace), metav1.ObjectMeta{Namespace: namespace, Name: kube.LeaseName(manager)}
	// The election retries for ever, so a missing namespace or permission is reported here.
	_, err := leases.Get(ctx, meta.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: meta}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf(
			"leader election cannot work in namespace %s: %w; set --namespace, grant the permission, or pass --leader-elect=false",
			namespace, err,
		)
	}
	host, _ := os.Hostname() // only to help a reader of the lease
	lock := &resourcelock.LeaseLock{
		LeaseMeta: meta, Client: client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}
	defer release(ctx, lock)
	for err = nil; err == nil && ctx.Err() == nil; {
		err = leadOnce(ctx, lock, lead)
	}
	return err
}

func leadOnce(ctx context.Context, lock resourcelock.Interface, lead func(context.Context) error) error {
	work, stopWork := context.WithCancelCause(ctx)
	defer stopWork(nil)
	onLost := func() { stopWork(reconcile.ErrNotLeader) }
	// The lease is renewed until the work has ended, also after ctx has.
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	elected := make(chan struct{})
	var electing sync.WaitGroup
	defer electing.Wait()
	defer resign()
	electing.Go(func() {
		// No ReleaseOnCancel: with it, a leader that cannot reach the server works on while the release blocks.
		leaderelection.RunOrDie(election, leaderelection.LeaderElectionConfig{
			Lock:          &strictLock{Interface: lock, onLost: onLost},
			LeaseDuration: kube.LeaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(context.Context) { close(elected) },
				OnStoppedLeading: onLost,
				OnNewLeader: func(leader string) {
					if leader != "" && leader != lock.Identity() {
						logrus.WithField("leader", leader).Info("Standing by")
					}
				},
			},
		})
	})
	select {
	case <-ctx.Done():
		return nil
	case <-elected:
	}
	if err := lead(work); work.Err() == nil {
		return err
	}
	if ctx.Err() == nil {
		logrus.Warn("Lost the lease; standing by")
	}
	return nil
}

// strictLock calls onLost as soon as a leader reads a lease that is not the one it last renewed: another
// replica has it, or etcd was restored. The election alone would let the work go on until renewDeadline
// in the first case, and for good in the second.
type strictLock struct {
	resourcelock.Interface
	onLost func()
	// renewedAt is zero until the lease is ours.
	renewedAt time.Time
}

func (l *strictLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Update(ctx, record)
	if err == nil {
		l.renewedAt = record.RenewTime.Truncate(time.Microsecond) // as it is stored
	}
	return err
}

func (l *strictLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	isAnother := err == nil && (record.HolderIdentity != l.Identity() || record.RenewTime.Time.Before(l.renewedAt))
	if !l.renewedAt.IsZero() && (isAnother || apierrors.IsNotFound(err)) {
		l.onLost()
	}
	return record, raw, err
}

// release lets a standby take over at once. If it fails, the lease expires.
func release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewDeadline)
	defer cancel()
	_ = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := lock.Get(ctx)
		if err != nil || record.HolderIdentity != lock.Identity() {
			return err
		}
		record.HolderIdentity = ""
		return lock.Update(ctx, *record)
	})
}
