// The rows of rota/select.c, which describes them.
package main

// How many numbers have come from each channel.
type arrivals [2]int

func (seen *arrivals) check(side, number int) {
	if number != seen[side] {
		require(false, "each channel's numbers come in order")
	}
	seen[side]++
}

func selectProduced(count int) float64 {
	capacity := param("capacity", 1)
	channels := [2]chan int{make(chan int, capacity), make(chan int, capacity)}
	return together(3, func(index int) {
		if index < 2 {
			sendNumbers(channels[index], 0, count)
			return
		}
		var seen arrivals
		for range 2 * count {
			select {
			case number := <-channels[0]:
				seen.check(0, number)
			case number := <-channels[1]:
				seen.check(1, number)
			}
		}
	}) / float64(2*count)
}

func selectReady(count int) float64 {
	channels := [2]chan int{make(chan int, count), make(chan int, count)}
	for _, channel := range channels {
		sendNumbers(channel, 0, count)
	}
	return together(1, func(int) {
		var seen arrivals
		for range count {
			select {
			case number := <-channels[0]:
				seen.check(0, number)
			case number := <-channels[1]:
				seen.check(1, number)
			default:
				require(false, "a channel is ready")
			}
		}
	}) / float64(count)
}
