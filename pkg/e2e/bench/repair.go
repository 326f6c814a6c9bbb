package main

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// Each repair is of another CRD, or the manager would rightly back off.
const repairs = 15

// repair times overwrites and deletes of managed CRDs, from the moment that a watch shows the
// damage until it shows the repair. The bare writes are of twins that no policy lists.
func (b *bench) repair(when string, managed, twins []*fixture.CRD) {
	var bareUpdate, bareCreate, overwritten, deleted samples
	for i, twin := range twins[:repairs] {
		b.createBare([]*fixture.CRD{fixture.Simple(twin.Name, narrow)}, 1)
		live := must(b.CRDs.Get(b.ctx, twin.Name, metav1.GetOptions{}))
		live.Spec = twin.Spec
		bareUpdate.time(func() { must(b.CRDs.Update(b.ctx, live, metav1.UpdateOptions{})) })
		b.remove(twins[i : i+1])
		bareCreate.time(func() { must(b.CRDs.Create(b.ctx, twin, metav1.CreateOptions{})) })
		b.awaitServed(twins[i : i+1])

		live = must(b.CRDs.Get(b.ctx, managed[i].Name, metav1.GetOptions{}))
		damaged := live.Generation + 1
		live.Spec = fixture.Simple(live.Name, narrow).Spec
		overwritten = append(overwritten, b.between(live, func() { must(b.CRDs.Update(b.ctx, live, metav1.UpdateOptions{})) },
			func(_ watch.EventType, generation int64) bool { return generation == damaged },
			func(_ watch.EventType, generation int64) bool { return generation > damaged }))
		b.pause(100 * time.Millisecond)
		deleted = append(deleted, b.between(live, func() { check(b.CRDs.Delete(b.ctx, live.Name, metav1.DeleteOptions{})) },
			func(event watch.EventType, _ int64) bool { return event == watch.Deleted },
			func(event watch.EventType, _ int64) bool { return event == watch.Added }))
		b.pause(100 * time.Millisecond)
	}
	bareUpdate.print(when + ": one bare update")
	overwritten.print(when + ": an overwrite is repaired")
	bareCreate.print(when + ": one bare create")
	deleted.print(when + ": a deleted CRD is back")
	atMost(when+": repair over a bare update", overwritten.over(bareUpdate), 2)
	atMost(when+": recreation over a bare create", deleted.over(bareCreate), 2)
}

func (b *bench) between(crd *fixture.CRD, damage func(), from, to func(watch.EventType, int64) bool) time.Duration {
	events := must(
		b.Metadata.Resource(kube.CRDResource).
			Watch(b.ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + crd.Name, ResourceVersion: crd.ResourceVersion}),
	)
	defer events.Stop()
	elapsed := make(chan time.Duration, 1)
	go func() {
		defer close(elapsed)
		var damagedAt time.Time
		for event := range events.ResultChan() {
			object, isCRD := event.Object.(metav1.Object)
			switch {
			case !isCRD:
			case damagedAt.IsZero():
				if from(event.Type, object.GetGeneration()) {
					damagedAt = time.Now()
				}
			case to(event.Type, object.GetGeneration()):
				elapsed <- time.Since(damagedAt)
				return
			}
		}
	}()
	damage()
	duration, seen := <-elapsed
	if !seen {
		panic("the watch ended before the repair of " + crd.Name)
	}
	return duration
}
