package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
)

// ErrOverBudget is part of the error for an answer that was larger than its request allowed.
var ErrOverBudget = errors.New("the answer is too large")

// mapBytes is added for each JSON object, since even a small one is large once decoded.
const mapBytes = 16

// Budget bounds the answer to one request. A list's limit counts objects, and says nothing of their size.
type Budget struct {
	// Max is in bytes, with mapBytes more for each JSON object, and Used is set once the answer is read.
	Max, Used int
}

type budgetKey struct{}

// WithBudget applies to the requests of Clients.Dynamic and Clients.Metadata.
func WithBudget(ctx context.Context, budget *Budget) context.Context {
	return context.WithValue(ctx, budgetKey{}, budget)
}

type budgetTransport struct{ next http.RoundTripper }

// WrappedRoundTripper lets client-go close idle connections.
func (t budgetTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t budgetTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	budget, _ := request.Context().Value(budgetKey{}).(*Budget)
	if err != nil || budget == nil {
		return response, err
	}
	defer response.Body.Close()
	var body bytes.Buffer
	if _, err := body.ReadFrom(io.LimitReader(response.Body, int64(budget.Max)+1)); err != nil {
		return nil, err
	}
	if budget.Used = body.Len() + mapBytes*bytes.Count(body.Bytes(), []byte("{")); budget.Used > budget.Max {
		return nil, ErrOverBudget
	}
	read := *response
	read.Body = io.NopCloser(&body)
	return &read, nil
}
