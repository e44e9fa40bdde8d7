# Makes tests/r/local.json: Rscript tests/r/local.R > tests/r/local.json. Run with R 4.2.
suppressMessages(library(KernSmooth))
numbers <- function(values) sprintf("[%s]", paste(sprintf("%.15g", values), collapse = ", "))

entry <- function(package, name, x_name, y_name) {
  table <- getExportedValue(package, name)
  x <- table[[x_name]]
  y <- table[[y_name]]
  w <- 1 + seq_along(x) %% 3
  rows <- round(seq(1, length(x), length.out = 8))
  at <- data.frame(x = min(x) + diff(range(x)) * c(0.03, 0.31, 0.52, 0.97))
  direct <- function(...) loess(y ~ x, surface = "direct", statistics = "exact", ...)
  at_rows <- function(...) lowess(x, y, ...)$y[rank(x, ties.method = "first")][rows]
  described <- function(fit) {
    found <- predict(fit, at, se = TRUE)
    c(fitted(fit)[rows], found$fit, found$se.fit, fit$trace.hat, fit$s)
  }
  values <- list(
    rows = rows - 1,
    at = at$x,
    loess = described(direct()),
    loess_lines_weights = described(direct(span = 0.4, degree = 1, weights = w)),
    loess_wide = described(direct(span = 2)),
    loess_symmetric = fitted(direct(span = 0.5, family = "symmetric"))[rows],
    lowess = at_rows(delta = 0),
    lowess_plain = at_rows(f = 0.3, iter = 0, delta = 0),
    lowess_delta = at_rows(f = 0.3, delta = 0.07 * diff(range(x))),
    dpill = dpill(x, y)
  )
  lines <- sprintf('  "%s": %s', names(values), sapply(values, numbers))
  sprintf('"%s %s %s %s": {\n%s}', package, name, x_name, y_name, paste(lines, collapse = ",\n"))
}

entries <- c(
  entry("MASS", "mcycle", "times", "accel"),
  entry("datasets", "faithful", "waiting", "eruptions"),
  entry("datasets", "quakes", "depth", "stations")
)
cat("{", paste(entries, collapse = ",\n"), "}\n", sep = "")
