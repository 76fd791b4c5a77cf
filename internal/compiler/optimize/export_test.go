package optimize

func init() { checkEverySweep = true }
