package cluster

import (
	"net"
	"os/exec"
	"testing"
)

func TestReservedPortsAreFreeWhileOtherTestsStartProcesses(t *testing.T) {
	const processes = 300
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for range processes {
			if err := exec.CommandContext(t.Context(), "true").Run(); err != nil {
				t.Error(err)
				return
			}
		}
	}()
	for {
		select {
		case <-done:
			return
		default:
			wantFreeBlock(t)
		}
	}
}

func wantFreeBlock(t *testing.T) {
	p, err := reservePorts()
	if err != nil {
		t.Fatal(err)
	}
	defer p.release()
	for range blockSize {
		listener, err := net.Listen("tcp", p.next())
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
