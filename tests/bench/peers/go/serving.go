// The rows of harness/serving_rows.c, which describes them: a goroutine for each connection.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	echoBuffer          = 1024
	backgroundJob       = 2 * time.Millisecond
	backgroundHeadStart = 20 * time.Millisecond
)

// Only the main goroutine uses these.
var (
	toClient   io.Writer
	fromClient *bufio.Reader
)

func must[T any](value T, err error) T {
	if err != nil {
		require(false, err.Error())
	}
	return value
}

func serve(connection net.Conn) {
	defer connection.Close()
	buffer := make([]byte, echoBuffer)
	for {
		got, err := connection.Read(buffer)
		if err != nil {
			return
		}
		must(connection.Write(buffer[:got]))
	}
}

func clientFigure() (figure float64) {
	_, err := fmt.Fscanln(fromClient, &figure)
	require(err == nil, "the client gives a figure")
	return figure
}

func connectOnce(rate int) {
	if fromClient != nil {
		return
	}
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	go func() {
		for {
			go serve(must(listener.Accept()))
		}
	}()
	client := exec.Command(filepath.Join(filepath.Dir(must(os.Executable())), "client"),
		strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), strconv.Itoa(param("connections", 1)),
		strconv.Itoa(rate))
	client.Stderr = os.Stderr
	toClient, fromClient = must(client.StdinPipe()), bufio.NewReader(must(client.StdoutPipe()))
	require(client.Start() == nil, "the client starts")
	clientFigure()
}

func clientTrial(requests int) float64 {
	must(fmt.Fprintln(toClient, requests))
	return clientFigure()
}

func echo(requests int) float64 {
	connectOnce(0)
	return clientTrial(requests)
}

// Go has no priorities. The most that background work can do for the server is to keep to one
// goroutine for each CPU, and to yield after each job.
func mixed(requests int) float64 {
	rate, threads := param("rate", 0), runtime.GOMAXPROCS(0)
	require(rate > 0, "rate= must be 1 or more")
	connectOnce(rate)
	var ended atomic.Bool
	var jobs atomic.Int64
	var workers sync.WaitGroup
	for range threads {
		workers.Go(func() {
			for !ended.Load() {
				for start := time.Now(); time.Since(start) < backgroundJob; {
				}
				jobs.Add(1)
				runtime.Gosched()
			}
		})
	}
	time.Sleep(backgroundHeadStart)
	figure := clientTrial(requests)
	require(jobs.Load() >= int64(1000*requests/rate*threads/20),
		"the background work runs meanwhile (is the machine busy?)")
	ended.Store(true)
	workers.Wait()
	return figure
}
