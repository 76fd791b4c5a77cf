package status

// Nil is the error for an argument that is nil, such as the "scope".
func Nil(argument string) error { return Invalidf("the %s is nil", argument) }

// Apply calls each option on target. It fails if one of them is nil.
func Apply[T any, Option ~func(T)](target T, options []Option) error {
	for i, option := range options {
		if option == nil {
			return Invalidf("option %d of %d is nil", i+1, len(options))
		}
		option(target)
	}
	return nil
}
