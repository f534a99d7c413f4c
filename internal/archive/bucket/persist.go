package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

// persistTries need no pause between them, since a failing store is paced.
const persistTries = 16

// persist repeats an operation for as long as its failure may pass.
func persist(ctx context.Context, operation func() error) error {
	for try := 1; ; try++ {
		if err := operation(); !mayPass(err) || try == persistTries || ctx.Err() != nil {
			return err
		}
	}
}

// SwapPersistently is Swap for a caller with no retries of its own: it outlasts
// throttling and lost answers, and its errors mean what Swap's do. No other
// write of the key may have the same data.
func SwapPersistently(ctx context.Context, b Bucket, key string, data []byte, expected Revision) (Revision, error) {
	revision, inDoubt, err := swapAndReadBack(ctx, b, key, data, expected)
	if inDoubt && !errors.Is(err, ErrOutcomeUnknown) {
		// B3: the last try's refusal says nothing of an earlier one, so it is not wrapped.
		return "", fmt.Errorf("%w, and then: %s", ErrOutcomeUnknown, err.Error())
	}
	return revision, err
}

// swapAndReadBack returns the last try's error, and whether any try may have landed all the same.
func swapAndReadBack(ctx context.Context, b Bucket, key string, data []byte, expected Revision) (revision Revision, inDoubt bool, err error) {
	for range persistTries {
		if revision, err = b.Swap(ctx, key, data, expected); err == nil {
			return revision, false, nil
		}
		inDoubt = inDoubt || errors.Is(err, ErrOutcomeUnknown)
		again := mayPass(err)
		if inDoubt {
			found, at, readErr := b.Get(ctx, key)
			if readErr == nil && bytes.Equal(found, data) {
				return at, false, nil
			}
			// Until the key is seen to move on, a conflict may be with an earlier try that is still under way.
			again = again || errors.Is(err, ErrConflict) && (readErr != nil || at == expected)
		}
		if !again || ctx.Err() != nil {
			break
		}
	}
	return "", inDoubt, err
}
