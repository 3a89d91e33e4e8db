// The rows of harness/wait_rows.c, which describes them. Every goroutine is started by another, so
// `from=` changes nothing here.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	yieldEvery  = 16
	nap         = 2 * time.Millisecond
	heavyFactor = 20
)

var rounds = param("rounds", 1)

func sumBelow(count int) int {
	return count * (count - 1) / 2
}

func requireTotal(results []int, total int) {
	for _, result := range results {
		total -= result
	}
	require(total == 0, "the tasks' results add up")
}

// run returns the milliseconds that count tasks take, whose results must add up to total.
func run(count, total int, task func(index int) int) float64 {
	results := make([]int, count)
	ns := together(count, func(index int) { results[index] = task(index) })
	requireTotal(results, total)
	return ns / 1e6
}

func makeChannels(count int) []chan int {
	channels := make([]chan int, count)
	for i := range channels {
		channels[i] = make(chan int, 1)
	}
	return channels
}

func ring(size int) float64 {
	channels, hops := makeChannels(size), size*rounds
	return run(size, sumBelow(hops), func(index int) (sum int) {
		in, out := channels[index], channels[(index+1)%size]
		for hop := index; hop < hops; hop += size {
			require(hop == 0 || <-in == hop, "the message goes round in order")
			if hop+1 < hops {
				out <- hop + 1
			}
			sum += hop
		}
		return sum
	})
}

func pairs(size int) float64 {
	channels := makeChannels(2 * size)
	return run(2*size, size*rounds, func(index int) (value int) {
		in, out := channels[index], channels[index^1]
		for range rounds {
			if index%2 == 0 {
				out <- value
				value = <-in
			} else {
				out <- <-in + 1
			}
		}
		return value
	})
}

func isPrime(number int) bool {
	for divisor := 2; divisor*divisor <= number; divisor++ {
		if number%divisor == 0 {
			return false
		}
	}
	return true
}

func sieve(size int) float64 {
	lastPrime, total := 1, 0
	for found := 0; found < size; {
		if lastPrime++; isPrime(lastPrime) {
			total += lastPrime
			found++
		}
	}
	channels, primes := makeChannels(size+1), make([]int, size+1)
	grows := param("at_once", 0) == 0
	var grown sync.WaitGroup
	var stage func(index int)
	stage = func(index int) {
		if index > 0 {
			primes[index] = <-channels[index-1]
		}
		if grows && index < size {
			grown.Go(func() { stage(index + 1) })
		}
		prime, out := primes[index], channels[index]
		if index == 0 {
			for number := 2; number <= lastPrime; number++ {
				out <- number
			}
		} else {
			for number := range channels[index-1] {
				if number%prime != 0 {
					out <- number
				}
			}
		}
		close(out)
	}
	start := time.Now()
	if grows {
		together(1, stage)
		grown.Wait()
	} else {
		together(size+1, stage)
	}
	ms := float64(time.Since(start)) / 1e6
	requireTotal(primes, total)
	return ms
}

func yield(size int) float64 {
	return run(size, sumBelow(size+1), func(index int) int {
		for range rounds {
			runtime.Gosched()
		}
		return index + 1
	})
}

func mutex(size int) float64 {
	var lock sync.Mutex
	count := 0
	return run(size, sumBelow(size*rounds), func(int) (sum int) {
		for round := 1; round <= rounds; round++ {
			lock.Lock()
			seen := count
			if round%yieldEvery == 0 {
				runtime.Gosched()
			}
			count = seen + 1
			lock.Unlock()
			sum += seen
		}
		return sum
	})
}

func naps(size int) float64 {
	return run(size, sumBelow(size+1), func(index int) int {
		start := time.Now()
		for range rounds {
			time.Sleep(nap)
		}
		require(time.Since(start) >= time.Duration(rounds)*nap, "the naps are long enough")
		return index + 1
	})
}

func residentBytes() (bytes float64) {
	status, err := os.ReadFile("/proc/self/status")
	require(err == nil, "/proc/self/status can be read")
	for line := range strings.Lines(string(status)) {
		var name string
		var kib float64
		if fmt.Sscan(line, &name, &kib); name == "VmRSS:" || name == "VmPTE:" {
			bytes += 1024 * kib
		}
	}
	return bytes
}

// meet has size tasks wait for the last of them, and then call afterwards.
func meet(size int, afterwards func(index int)) (ms, bytesAtPeak float64) {
	var arrivals atomic.Int64
	event := make(chan struct{})
	ms = run(size, sumBelow(size+1), func(index int) int {
		if arrivals.Add(1) == int64(size) {
			bytesAtPeak = residentBytes()
			close(event)
		}
		<-event
		require(arrivals.Load() == int64(size), "no wait ends before the event is set")
		afterwards(index)
		return index + 1
	})
	return ms, bytesAtPeak
}

func park(size int) float64 {
	ms, _ := meet(size, func(int) {})
	return ms
}

func parkedBytes(size int) float64 {
	before := residentBytes()
	_, atPeak := meet(size, func(int) {})
	return (atPeak - before) / float64(size)
}

func unequal(size int) float64 {
	heavyEvery, heavyBelow := param("heavy_every", 1), param("heavy_below", size)
	ms, _ := meet(size, func(index int) {
		steps := rounds
		if index%heavyEvery == 0 && index < heavyBelow {
			steps *= heavyFactor
		}
		value := steps
		for range steps {
			value = value*value + 1
		}
		require(value%2 == 0, "each step turns odd to even, or even to odd")
	})
	return ms
}

func sendNumbers(channel chan<- int, first, count int) int {
	for i := range count {
		channel <- first + i
	}
	return 0
}

func addNumbers(channel <-chan int, count int) (sum int) {
	for range count {
		sum += <-channel
	}
	return sum
}

func fanIn(size int) float64 {
	channel := make(chan int, 1)
	return run(size+1, sumBelow(size*rounds), func(index int) int {
		if index < size {
			return sendNumbers(channel, index*rounds, rounds)
		}
		return addNumbers(channel, size*rounds)
	})
}

func fanOut(size int) float64 {
	channel := make(chan int, 1)
	return run(size+1, sumBelow(size*rounds), func(index int) int {
		if index < size {
			return addNumbers(channel, rounds)
		}
		return sendNumbers(channel, 0, size*rounds)
	})
}
