package main

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// plotLosses draws the loss of every step, and its recent mean, as a picture of the kind that the path's ending names.
func plotLosses(path string, losses []float32, stepsPerEpoch int) error {
	const window = 50
	each, mean := make(plotter.XYs, len(losses)), make(plotter.XYs, len(losses))
	var sum float64
	for i, loss := range losses {
		if sum += float64(loss); i >= window {
			sum -= float64(losses[i-window])
		}
		epoch := float64(i) / float64(stepsPerEpoch)
		each[i] = plotter.XY{X: epoch, Y: float64(loss)}
		mean[i] = plotter.XY{X: epoch, Y: sum / float64(min(i+1, window))}
	}
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = "Fashion-MNIST", "epoch", "training loss"
	p.Y.Min, p.Legend.Top = 0, true
	p.Add(plotter.NewGrid())
	for _, curve := range []struct {
		name   string
		points plotter.XYs
		colour color.Color
	}{{"each step", each, color.RGBA{170, 200, 230, 255}}, {"mean of 50 steps", mean, color.RGBA{20, 70, 140, 255}}} {
		line, err := plotter.NewLine(curve.points)
		if err != nil {
			return err
		}
		line.Color = curve.colour
		p.Add(line)
		p.Legend.Add(curve.name, line)
	}
	return p.Save(18*vg.Centimeter, 10*vg.Centimeter, path)
}
