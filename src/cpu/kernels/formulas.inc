// All the values come first, since a gradient may use any of them.
UNARY_FUNCTIONS(DEFINE_VALUE)
UNARY_FUNCTIONS(DEFINE_GRADIENT)
