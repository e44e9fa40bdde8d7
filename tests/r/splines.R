# Writes the values that tests/splines/test_against_r.py pins:
#   Rscript tests/r/splines.R > tests/r/splines.json
suppressMessages({ library(splines); library(mgcv) })

i <- 1:120
x <- 10 * ((i * 0.6180339887498949) %% 1)^2
y <- sin(x) + 0.3 * sin(i^2)
w <- 1 + i %% 3
new <- c(-2, 0.3, 4, 9, 13)
inside <- new[2:4]
values <- list()

values$bs <- suppressWarnings(t(predict(bs(x, df = 7), new)))
values$bs_quadratic <- suppressWarnings(
  t(predict(bs(x, df = 6, degree = 2, Boundary.knots = c(1, 8), intercept = TRUE), new))
)
values$ns <- t(predict(ns(x, df = 4), new))
formulas <- list(
  lm_bs = y ~ bs(x, df = 8),
  lm_ns = y ~ ns(x, df = 6),
  lm_ns_bounds = y ~ ns(x, df = 6, Boundary.knots = c(1, 8))
)
for (name in names(formulas)) {
  fit <- lm(formulas[[name]], weights = w)
  at <- suppressWarnings(predict(fit, data.frame(x = new), se.fit = TRUE))
  values[[name]] <- c(at$fit, at$se.fit, summary(fit)$sigma, hatvalues(fit)[1:3])
}

# mgcv's B-splines with a derivative penalty, on ten equal intervals from 0 to 10.
for (method in c("GCV.Cp", "REML")) {
  fit <- gam(
    y ~ s(x, bs = "bs", k = 13, m = c(3, 2)), knots = list(x = -3:13), weights = w,
    method = method, control = list(newton = list(conv.tol = 1e-10))
  )
  at <- predict(fit, data.frame(x = inside), se.fit = TRUE)
  lam <- fit$sp / fit$smooth[[1]]$S.scale
  values[[method]] <- c(lam, sum(fit$edf), at$fit, at$se.fit / sqrt(fit$sig2))
}

lam <- function(n, spar) {
  j <- 1:n
  x <- 10 * ((j * 0.6180339887498949) %% 1)^2
  w <- 1 + j %% 3
  smooth.spline(x, sin(x), w, spar = spar)$lambda * diff(range(x))^3 * mean(w)
}
values$spar <- c(lam(20, 0.5), lam(120, 0.2), lam(500, 0.8), lam(1000, 1), lam(5000, 1.2))

numbers <- sapply(values, function(v) paste(sprintf("%.15g", v), collapse = ", "))
cat("{\n", paste0('"', names(values), '": [', numbers, "]", collapse = ",\n"), "\n}\n", sep = "")
