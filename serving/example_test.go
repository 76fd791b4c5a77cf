package serving_test

import (
	"context"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/runnel-ml/runnel/serving"
)

func Example() {
	server := serving.New(serving.Options{})
	defer server.Close()
	err := server.SetModels(context.Background(), serving.Model{Name: "words", Path: "../testdata/models/vocabulary"})
	if err != nil {
		log.Fatal(err)
	}
	site := httptest.NewServer(server)
	defer site.Close()

	body := strings.NewReader(`{"instances": ["two", "ten"]}`)
	reply, err := site.Client().Post(site.URL+"/v1/models/words:predict", "application/json", body)
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	_, _ = io.Copy(os.Stdout, reply.Body)
	// Output: {"predictions":[2,-1]}
}
