// Command app is the web server in the images that hack/sample pushes. The image's variables say how it behaves.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	log.SetFlags(0)
	if os.Getenv("CRASH") == "true" {
		log.Fatal("fatal: cannot open database")
	}
	server := http.Server{
		Addr:              ":8080",
		ReadHeaderTimeout: 10 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintln(w, os.Getenv("BUILD"))
		}),
	}
	log.Fatal(server.ListenAndServe())
}
