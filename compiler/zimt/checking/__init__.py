"""Tests a program at many sizes, for `zimt check` and `zimt.testing`.

campaign    a whole check, and its report               checker      runs a case, and shrinks a failure
randomness  the values that no reference repeats        planning     which sizes to try
feeds       valid inputs for given sizes
references  the interpreter, NumPy and ONNX Runtime     comparing    when two results differ
culprits    the first value that diverges               reproducers  saving a failure, and running it again
claims      proofs of a function's output types         strategies   sizes and inputs for Hypothesis
"""
