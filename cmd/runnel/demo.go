package main

import (
	"fmt"
	"image"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel/cmd/runnel/internal/demo"
)

const credit = "The pictures are from Fashion-MNIST, copyright Zalando SE, under the MIT licence."

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Classify a few built-in pictures with a built-in Keras model",
		Long: "Classify a few built-in pictures of clothes with a small convolutional network that Keras trained and " +
			"exported.\n" + credit,
		Args: cobra.NoArgs,
		RunE: action(runDemo),
	}
}

func runDemo(cmd *cobra.Command, _ []string) error {
	start := time.Now()
	model, err := demo.Load(cmd.Context())
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Loaded a SavedModel from Keras in %s: %s\n", brief(time.Since(start)), model.Signature(""))
	results, err := demo.Classify(cmd.Context(), model)
	if err != nil {
		return err
	}
	for row := range slices.Chunk(results, 4) {
		var lines []string
		for _, r := range row {
			cells := append(sketch(r.Picture), fmt.Sprintf("%s %.1f%%", r.Label, 100*r.Confidence),
				"truth: "+r.Truth, "time: "+brief(r.Took))
			lines = append(lines, make([]string, len(cells)-len(lines))...)
			for i, cell := range cells {
				lines[i] += fmt.Sprintf("%-20s", cell)
			}
		}
		for _, line := range lines {
			text += "\n" + strings.TrimRight(line, " ")
		}
		text += "\n"
	}
	return printText(cmd, text+"\nThe first call also compiles the model.\n"+credit+"\n")
}

// sketch returns a picture as lines of characters, each for a block of pixels that is twice as high as it is wide.
func sketch(picture *image.Gray) (lines []string) {
	const shades, width, height = " .:-=+*#%@", 2, 4
	for top := 0; top < picture.Rect.Dy(); top += height {
		var line []byte
		for left := 0; left < picture.Rect.Dx(); left += width {
			sum := 0
			for i := range width * height {
				sum += int(picture.GrayAt(left+i%width, top+i/width).Y)
			}
			line = append(line, shades[sum*len(shades)/(256*width*height)])
		}
		lines = append(lines, string(line))
	}
	return lines
}
