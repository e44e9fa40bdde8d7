# Makes tests/r/pca.json: Rscript tests/r/pca.R > tests/r/pca.json. Run with R 4.2.
numbers <- function(values) sprintf("[%s]", paste(sprintf("%.17g", t(values)), collapse = ", "))
entry <- function(name, scale) {
  fit <- prcomp(get(name), scale. = scale)
  sprintf('{"data": "%s", "scale": %s,\n "sdev": %s,\n "components": %s,\n "scores": %s}',
          name, tolower(scale), numbers(fit$sdev), numbers(t(fit$rotation)), numbers(fit$x[1:2, ]))
}
entries <- outer(c("USArrests", "longley", "quakes"), c(FALSE, TRUE), Vectorize(entry))
cat("[", paste(entries, collapse = ",\n"), "]\n", sep = "")
