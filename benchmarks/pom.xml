<?xml version="1.0" encoding="UTF-8"?>
<!-- Each profile fetches one of the other brokers into the folder that `to` names. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>waypost</groupId>
  <artifactId>benchmarks</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-nop</artifactId><version>2.0.17</version></dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>activemq</id>
      <properties><group>org.apache.activemq</group><release>6.3.3</release></properties>
      <dependencies>
        <dependency><groupId>${group}</groupId><artifactId>activemq-broker</artifactId><version>${release}</version></dependency>
        <dependency><groupId>${group}</groupId><artifactId>activemq-kahadb-store</artifactId><version>${release}</version></dependency>
        <dependency><groupId>${group}</groupId><artifactId>activemq-amqp</artifactId><version>${release}</version></dependency>
        <dependency><groupId>${group}</groupId><artifactId>activemq-stomp</artifactId><version>${release}</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>artemis</id>
      <properties><group>org.apache.artemis</group><release>2.57.0</release></properties>
      <dependencies>
        <dependency><groupId>${group}</groupId><artifactId>artemis-server</artifactId><version>${release}</version></dependency>
        <dependency><groupId>${group}</groupId><artifactId>artemis-jms-client</artifactId><version>${release}</version></dependency>
        <dependency><groupId>${group}</groupId><artifactId>artemis-amqp-protocol</artifactId><version>${release}</version></dependency>
        <dependency><groupId>${group}</groupId><artifactId>artemis-stomp-protocol</artifactId><version>${release}</version></dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <defaultGoal>dependency:copy-dependencies</defaultGoal>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration><outputDirectory>${to}</outputDirectory></configuration>
      </plugin>
    </plugins>
  </build>
</project>
