// Go's goroutines and channels, behind the command line of harness/main.c. The rows and their
// figures are those of harness/. Go has no thread-local tally, so a receiver adds up its own ids
// and any other task marks its own element of an array.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const channelCapacity = 1024

var rows = map[string]func(size int) float64{
	"fork-join":        forkJoin,
	"flat":             flat,
	"blocked":          blocked,
	"hand-off-event":   handOff,
	"hand-off-channel": handOff,
	"channel":          channel,
	"ring":             ring,
	"pairs":            pairs,
	"sieve":            sieve,
	"yield":            yield,
	"mutex":            mutex,
	"naps":             naps,
	"park":             park,
	"parked-bytes":     parkedBytes,
	"unequal":          unequal,
	"fan-in":           fanIn,
	"fan-out":          fanOut,
	"select":           selectProduced,
	"select-ready":     selectReady,
	"echo":             echo,
	"mixed":            mixed,
}

func require(holds bool, what string) {
	if !holds {
		fmt.Fprintln(os.Stderr, "check failed:", what)
		os.Exit(1)
	}
}

func param(name string, fallback int) int {
	for _, argument := range os.Args {
		if text, found := strings.CutPrefix(argument, name+"="); found {
			value, err := strconv.Atoi(text)
			require(err == nil, "a parameter must be a whole number")
			return value
		}
	}
	return fallback
}

// together runs task(index) on count goroutines, and returns the nanoseconds that they took.
func together(count int, task func(index int)) float64 {
	start := time.Now()
	var group sync.WaitGroup
	group.Add(count)
	for index := range count {
		go func() {
			task(index)
			group.Done()
		}()
	}
	group.Wait()
	return float64(time.Since(start))
}

func fib(n int) int {
	if n < 2 {
		return n
	}
	var a int
	var group sync.WaitGroup
	group.Go(func() { a = fib(n - 1) })
	b := fib(n - 2)
	group.Wait()
	return a + b
}

func forkJoin(n int) float64 {
	var result int
	ns := together(1, func(int) { result = fib(n) })
	expected, next := 0, 1
	for range n {
		expected, next = next, expected+next
	}
	require(result == expected, "the Fibonacci number is right")
	return ns / 1e6
}

func eachOnce(count int, task func()) float64 {
	runs := make([]int32, count)
	ns := together(count, func(id int) {
		task()
		runs[id]++
	})
	require(slices.Min(runs) == 1 && slices.Max(runs) == 1, "each task ran once")
	return ns
}

func flat(count int) float64 {
	return eachOnce(count, func() {}) / float64(count)
}

// The sleep is a system call, as in C. time.Sleep would only park the goroutine.
func blocked(count int) float64 {
	pause := syscall.NsecToTimespec(int64(param("sleep_us", 200000)) * 1000)
	return eachOnce(count, func() {
		for left := pause; syscall.Nanosleep(&left, &left) == syscall.EINTR; {
		}
	}) / 1e6
}

func handOff(count int) float64 {
	turnOf := [2]chan int{make(chan int, 1), make(chan int, 1)}
	turnOf[0] <- 0
	return together(2, func(side int) {
		for id := side; id < count; id += 2 {
			require(<-turnOf[side] == id, "the two take turns")
			turnOf[1-side] <- id + 1
		}
	}) / float64(count)
}

func channel(count int) float64 {
	pairs := param("pairs", 1)
	share := count / pairs
	ids := make(chan int, channelCapacity)
	var total atomic.Int64
	ns := together(2*pairs, func(index int) {
		sum := 0
		for i := range share {
			if index < pairs {
				ids <- index*share + i
			} else {
				sum += <-ids
			}
		}
		total.Add(int64(sum))
	})
	require(total.Load() == int64(count*(count-1)/2), "each id arrives once")
	return ns / float64(count)
}

func medianTrial(trial func(size int) float64, size, ms int) float64 {
	start := time.Now()
	figures := []float64{trial(size)}
	for time.Since(start).Milliseconds() < int64(ms) {
		figures = append(figures, trial(size))
	}
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

func main() {
	require(len(os.Args) > 1, "usage: PROGRAM rows | version | ROW size=N [NAME=VALUE]...")
	switch os.Args[1] {
	case "rows":
		for name := range rows {
			fmt.Println(name)
		}
	case "version":
		fmt.Println(strings.TrimPrefix(runtime.Version(), "go"))
	default:
		trial, size, ms := rows[os.Args[1]], param("size", 0), param("ms", 60)
		require(trial != nil, "the row must be one of those that `rows` lists")
		require(size > 0, "size= must be 1 or more")
		runtime.GOMAXPROCS(param("threads", 0))
		medianTrial(trial, param("warm", size), ms/4)
		fmt.Println(medianTrial(trial, size, ms))
	}
}
