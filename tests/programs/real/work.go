package main

/*
#include <stdlib.h>
#include <string.h>

static char *append(char *text, const char *more) {
	return strcat(realloc(text, strlen(text) + strlen(more) + 1), more);
}
*/
import "C"

import (
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"unsafe"
)

func produce(count int, texts chan<- *C.char, done *sync.WaitGroup) {
	defer done.Done()
	// The thread exits with the goroutine.
	runtime.LockOSThread()
	for number := 0; number < count; number++ {
		more := C.CString(strings.Repeat("x", number*31%3000))
		texts <- C.append(C.CString(strconv.Itoa(number)), more)
		C.free(unsafe.Pointer(more))
	}
}

// Go's own handler must still get the fault.
func fault(pointer *int) (problem interface{}) {
	defer func() { problem = recover() }()
	return *pointer
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	texts := make(chan *C.char, 1000)
	var done sync.WaitGroup
	for producer := 0; producer < 16; producer++ {
		done.Add(1)
		go produce(count, texts, &done)
	}
	go func() { done.Wait(); close(texts) }()
	fmt.Println(exec.Command("true").Run())

	var sum uint32
	for text := range texts {
		sum += crc32.ChecksumIEEE([]byte(C.GoString(text)))
		C.free(unsafe.Pointer(text))
	}
	fmt.Println(sum)
	fmt.Println(fault(nil))
}
