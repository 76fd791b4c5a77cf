// Package graphdef converts between TensorFlow's GraphDef and the graph form.
//
// A [Source] indexes an encoded GraphDef and imports, on demand, a [Cut] of its main graph or one of its functions.
// TensorFlow 1's references become resource handles on the way, and package lift upgrades its control flow. [Export]
// goes the other way.
package graphdef
