# What libtally-ctl and the consumer both know about the kernel. libtally links none of it.
subdir('catalogue')
subdir('pmu')
subdir('listing')
