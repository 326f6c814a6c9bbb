package reconcile

// FillUpdateRoom stands for the long migrations of other CRDs, which end when it is told.
func (r *Reconciler) FillUpdateRoom() (end func(), wasEmpty bool) {
	return func() { r.updateRoom.Release(updateBytes) }, r.updateRoom.TryAcquire(updateBytes)
}

// KeepsOthersWaiting reports whether a run holds room that every run needs to begin.
func (r *Reconciler) KeepsOthersWaiting() bool {
	if !r.weights.TryAcquire(sourceBytes) {
		return true
	}
	r.weights.Release(sourceBytes)
	return false
}
