# Fits y = 3x by gradient descent, through the binding whose path is the argument.
load [lindex $argv 0] Ebbtcl

# Tcl has no collector, so a step frees every tensor that it made, but its result.
proc tidily {script} {
    set before [info commands ::ebb::tensor\[0-9\]*]
    set result [uplevel 1 $script]
    foreach tensor [info commands ::ebb::tensor\[0-9\]*] {
        if {$tensor ni $before && $tensor ne $result} {rename $tensor {}}
    }
    return $result
}

set x [ebb::randn -shape {64 1}]
set y [ebb::mul $x [ebb::full -shape {} -value 3]]
set rate [ebb::full -shape {} -value 0.1]
set weight [ebb::parameter [ebb::full -shape {1 1} -value 0]]

for {set step 0} {$step < 100} {incr step} {
    set next [tidily {
        set loss [ebb::mse_loss [ebb::linear $x $weight] $y -reduction mean]
        ebb::parameter [ebb::sub $weight [ebb::mul $rate [ebb::gradient $loss $weight]]]
    }]
    rename $weight {}
    set weight $next
}
puts [format "weight %.3f" [$weight]]
