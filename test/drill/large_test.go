package main

import "testing"

func TestBlocksMustFollowFromTheirValues(t *testing.T) {
	row := func(key, value int64, data []byte) []any { return []any{key, value, data} }
	first, flipped := row(0, 7, block(0, 7)), block(1, 8)
	flipped[blockSize-1] ^= 1
	if values, err := verifyBlocks([][]any{first, row(1, 8, block(1, 8))}, 0, 2); err != nil || values[0] != 7 || values[1] != 8 {
		t.Errorf("sound blocks give %v, %v", values, err)
	}
	for name, rows := range map[string][][]any{
		"a flipped bit":        {first, row(1, 8, flipped)},
		"an older block":       {first, row(1, 8, block(1, 0))},
		"another key's block":  {first, row(1, 8, block(2, 8))},
		"a row that is gone":   {first},
		"the wrong row for it": {first, row(2, 8, block(1, 8))},
	} {
		if _, err := verifyBlocks(rows, 0, 2); err == nil {
			t.Errorf("%s passes", name)
		}
	}
}
