package io.weirgate.spring;

import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
class Routes {
    @RequestMapping("/{name}")
    String any() {
        return "ok";
    }

    @GetMapping("/annotated")
    @RateLimit("3/hour")
    String annotated() {
        return "ok";
    }
}
