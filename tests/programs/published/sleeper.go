// Sleeps in several goroutines, and works with files.
package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

func main() {
	start, done := time.Now(), make(chan int)
	for _, tenths := range []int{9, 1, 5} {
		go func(tenths int) {
			time.Sleep(time.Duration(tenths) * 100 * time.Millisecond)
			done <- tenths
		}(tenths)
	}
	fmt.Println(<-done, <-done, <-done, time.Since(start) >= 900*time.Millisecond)

	text, err := os.ReadFile("in.txt")
	fmt.Println(len(text), err, os.MkdirAll("a/b", 0o777))
	fmt.Println(os.WriteFile("a/b/loud.txt", []byte(strings.ToUpper(string(text))), 0o666))
	fmt.Println(os.Rename("in.txt", "a/moved.txt"), os.Remove("a"), os.Symlink("b/loud.txt", "a/link"))
	fmt.Println(filepath.WalkDir("a", func(path string, entry fs.DirEntry, err error) error {
		fmt.Println(path, entry.Type())
		return err
	}))
	_, err = os.Open("in.txt")
	fmt.Println(err)
	os.Exit(3)
}
