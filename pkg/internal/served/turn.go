package served

import (
	"context"
	"time"
)

// turnInterval bounds the polling of a whole process. Hundreds of CRDs that each asked for
// themselves would starve the API server that is establishing them.
const turnInterval = 20 * time.Millisecond

// AwaitTurn returns when the group may be asked for again. All who wait for one group are let go
// together, and so share their request.
func (c *Client) AwaitTurn(ctx context.Context, group string) error {
	turn := c.turns.DoChan(group, func() (any, error) { return nil, c.pace.Wait(context.WithoutCancel(ctx)) })
	select {
	case result := <-turn:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}
